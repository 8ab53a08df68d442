"""Markdown tables and plot files for the benchmark pages."""

STANDALONE = (
    'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
    'style="background: white"'
)


def print_table(header, rows):
    """Floats get four decimals; pass text for anything else."""
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|")
    print(flush=True)


def save_plot(plot, folder, name):
    """Write a report's inline plot as a file of its own, if there is a folder for it."""
    if folder:
        (folder / f"{name}.svg").write_text(plot.svg().replace("<svg", f"<svg {STANDALONE}", 1))
