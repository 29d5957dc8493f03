"""Every benchmark, or those named, as one table."""

import importlib
import sys

NAMES = (
    *("submissions", "pap", "sendsms", "protocols", "cluster", "scale", "stalls", "fan_out"),
    *("series", "policies", "delivery", "commands", "parsing", "wml", "browsing", "console", "lab", "city"),
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"no benchmark {min(unknown)}; there are {', '.join(NAMES)}")
print(f"{'Measure':52} {'Ours':>7} {'':3} {'Beside':>17} {'':7}  Ratio (range)", flush=True)
for name in sys.argv[1:] or NAMES:
    importlib.import_module(f"benchmarks.{name}").main()
