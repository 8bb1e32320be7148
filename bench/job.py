"""The benchmark's Python job. It runs for as many seconds as are given, or for ever."""
import ast
import difflib
import inspect
import json
import re
import sys
import time

end = time.monotonic() + (float(sys.argv[1]) if sys.argv[1:] else float("inf"))
text = inspect.getsource(difflib)
while time.monotonic() < end:
    words = re.findall(r"\w+", text)
    counts = {word: words[:300].count(word) for word in sorted(set(words))}
    json.loads(json.dumps(counts))
    compile(ast.parse(text), "difflib", "exec")
    list(difflib.unified_diff(words[:1500], words[200:1700]))
    sum(i * i % 7 for i in range(50000))
