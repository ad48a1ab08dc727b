"""Bar charts side by side as one SVG, with the first contender picked out."""

from html import escape

LABELS, PANEL, ROW, TOP = 230, 165, 26, 40


def bar_chart(panels):
    """`panels` maps a title and a number format to each contender's value."""
    names = list(next(iter(panels.values())))
    width, height = LABELS + PANEL * len(panels), TOP + ROW * len(names) + 12
    parts = [f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>']
    for row, name in enumerate(names):
        weight = 600 if row == 0 else 400
        parts.append(
            f'<text x="12" y="{TOP + ROW * row + 13}" font-weight="{weight}">{escape(name)}</text>'
        )
    for column, ((title, form), values) in enumerate(panels.items()):
        x = LABELS + PANEL * column
        parts.append(f'<text x="{x}" y="24" font-weight="600">{escape(title)}</text>')
        for row, value in enumerate(values.values()):
            y, length = TOP + ROW * row, (PANEL - 55) * value / max(values.values())
            colour = "#2f5fd0" if row == 0 else "#b9bfcc"
            parts.append(
                f'<rect x="{x}" y="{y}" width="{length:.1f}" height="17" rx="2" fill="{colour}"/>'
            )
            parts.append(f'<text x="{x + length + 5:.1f}" y="{y + 13}">{form.format(value)}</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="system-ui, sans-serif" font-size="12" fill="#1d2330">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
