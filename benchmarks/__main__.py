import importlib
import sys

for name in sys.argv[1:] or ["submissions", "pap", "scale", "fan_out", "delivery", "commands", "parsing"]:
    importlib.import_module(f"benchmarks.{name}").main()
