"""A recipe in words."""

from babysit.model.recipe import Recipe


def describe_recipe(recipe: Recipe, run_name: str) -> list[str]:
    """What was inferred, then what cannot be repaired for want of it."""
    words = " ".join(recipe.resume.words) if recipe.resume else None
    resume = f"resumes with `{words}`" if words else "resumes by itself" if recipe.resume else None
    knobs = ", ".join(f"{name} = {knob.flag}" for name, knob in recipe.knobs.items())
    lines = ["; ".join(filter(None, [resume, knobs and f"knobs: {knobs}"]))]
    if recipe.resume is None:
        lines.append("cannot resume this script: pass --resume-with '--FLAG {{ checkpoint }}'")
    return list(filter(None, lines))
