"""For each line N, counts the digits of the numbers below N by way of many objects. Ends at 0."""

import json
from concurrent.futures import ThreadPoolExecutor


def count(numbers: range) -> int:
    return sum(len(item["text"]) for item in json.loads(json.dumps([{"text": str(n)} for n in numbers])))


with ThreadPoolExecutor(2) as pool:
    while limit := int(input()):
        print(sum(pool.map(count, [range(0, limit, 2), range(1, limit, 2)])), flush=True)
