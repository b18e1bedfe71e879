"""Quality against task calls, one panel a world, as SVG."""

import math

COLOURS = ["#0072b2", "#d55e00", "#777777"]
WIDTH, HEIGHT, MARGIN = 220, 200, 50


def plot(panels):
    """`panels` is {title: {label: [(calls, quality), ...]}}."""
    labels = list(next(iter(panels.values())))
    parts = [
        f'<text x="{MARGIN + 260 * n}" y="20" fill="{COLOURS[n]}" font-weight="bold">{label}</text>'
        for n, label in enumerate(labels)
    ]
    for n, (title, lines) in enumerate(panels.items()):
        parts.append(f'<g transform="translate({MARGIN + n * (WIDTH + MARGIN)} 60)">')
        parts += [*_panel(title, lines), "</g>"]
    width, height = len(panels) * (WIDTH + MARGIN) + MARGIN, HEIGHT + 110
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="13"><title>True quality against task calls</title>'
        '<rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def _panel(title, lines):
    yield f'<text y="-12">{title}: true quality</text>'
    for quality in (0.4, 0.5, 0.6, 0.7, 0.8):
        yield f'<path d="M0 {_y(quality)}h{WIDTH}" stroke="#dddddd"/>'
        yield f'<text x="-6" y="{_y(quality) + 4}" text-anchor="end">{quality}</text>'
    for calls in (500, 1000, 2000, 4000):
        yield f'<text x="{_x(calls)}" y="{HEIGHT + 18}" text-anchor="middle">{calls:,}</text>'
    yield f'<text x="{WIDTH // 2}" y="{HEIGHT + 38}" text-anchor="middle">task calls</text>'
    for colour, line in zip(COLOURS, lines.values(), strict=True):
        points = [(_x(calls), _y(quality)) for calls, quality in line]
        path = " ".join(f"{x},{y}" for x, y in points)
        yield f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield "".join(f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in points)


def _x(calls):
    return round(WIDTH * math.log(calls / 300) / math.log(4500 / 300))


def _y(quality):
    return round(HEIGHT * (0.8 - quality) / 0.4)
