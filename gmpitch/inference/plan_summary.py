"""An engine's plan as text."""

from collections.abc import Iterator

from gmpitch.inference.engine import Engine


def describe_plan(engine: Engine) -> Iterator[str]:
    """Yield indented lines that give the components of `engine`, their cliques and their cost per frame."""
    kinds = ["chain" if len(component.plan.interface) == 1 else "part" for component in engine.components]
    if len(kinds) > 1:
        yield f"  {len(kinds)} independent {'chains' if set(kinds) == {'chain'} else 'parts'}, solved apart"
    elif kinds:
        yield "  1 chain" if kinds == ["chain"] else "  1 joined part"
    for name in engine.partition.mapped:
        yield f"  {name} is an index map into its children's factors"
    for number, (kind, component) in enumerate(zip(kinds, engine.components, strict=True), 1):
        names = ", ".join(component.state_counts)
        yield f"  {kind.capitalize()} {number}: {names}; {component.operation_count:,} operations a frame"
        for step in component.plan.steps:
            sizes = " x ".join(map(str, component.get_shape(step.clique)))
            sparsity = f", sparse with {step.operation_count:,} products" if step.is_sparse else ""
            eliminated = f", eliminating {', '.join(map(str, step.summed))}" if step.summed else ""
            yield f"    clique {{{', '.join(map(str, step.clique))}}}: {sizes}{sparsity}{eliminated}"
