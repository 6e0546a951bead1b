"""Draws the README's chart from the Kafka benchmark."""

_PANELS = {
    "throughput": ("Events a second, one worker", "{:,.0f}"),
    "latency": ("Median ms to a verdict at 1,000 a second", "{:.1f}"),
}


def draw(medians, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), layout="constrained")
    for axes, (kind, (title, form)) in zip(
        figure.subplots(2, height_ratios=(4, 3)), _PANELS.items(), strict=True
    ):
        bars = {name: value for (which, name), value in medians.items() if which == kind and "KB" not in name}
        colours = ["#2f6fed" if name.startswith("guardstream") else "#9aa3af" for name in bars]
        axes.bar_label(axes.barh(list(bars), list(bars.values()), color=colours), fmt=form, padding=4)
        axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
        axes.invert_yaxis()
        axes.margins(x=0.12)
        axes.set_xticks([])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=110)
