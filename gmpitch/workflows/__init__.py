"""Operations on files, one for each command."""
