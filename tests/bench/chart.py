"""Draws ready endpoints over time, one panel for each method."""

import math
from html import escape

WIDTH, LEFT, RIGHT, PANEL, PLOT = 720, 50, 20, 84, 50


def _text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(str(words))}</text>'


def draw(results, replicas):
    end = 5 * math.ceil(max(each.seconds for each in results.values()) / 5)
    top = max(count for each in results.values() for _, count in each.curve)

    def x(seconds):
        return LEFT + (WIDTH - LEFT - RIGHT) * min(seconds, end) / end

    parts = []
    for index, (name, result) in enumerate(results.items()):
        base = (index + 1) * PANEL
        steps = "".join(f"H{x(moment):.1f}V{base - PLOT * count / top:.1f}" for moment, count in result.curve)
        parts += [
            _text(LEFT, base - PLOT - 8, f"{name.replace('`', '')}: rolled out after {result.seconds:.1f} s"),
            f'<path d="M{LEFT} {base}{steps}H{x(end)}V{base}Z" fill="{"#7d8ea3" if index else "#2a9d5c"}"/>',
            f'<path d="M{LEFT} {base}H{x(end)}M{x(result.seconds):.1f} {base}v-{PLOT + 3}" stroke="#222"/>',
            _text(LEFT - 6, base, 0, "end"),
            _text(LEFT - 6, base - PLOT * replicas / top + 8, replicas, "end"),
        ]
    bottom = len(results) * PANEL
    parts += [_text(x(second), bottom + 18, f"{second} s", "middle") for second in range(0, end + 1, 5)]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" font-family="sans-serif" '
        f'font-size="13">\n<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
