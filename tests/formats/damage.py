"""Seeded records, and damage to them."""

import json

SCRAPS = [
    *(bytes([byte]) for byte in b'",:{}[]\\ \t\r\0\xff-+.eE01nN;'),
    *(b"null", b"true", b"NaN", b"-inf", b"1e999", b'""', b'\\"', b"\\u00e9", b',"x":', b"}{"),
]
VALUES = [0, 1, -1.5, 1e-7, 250, True, False, None, float("nan"), "", "a", "é", "a,b", '"', "\n"]


def record(chance):
    return {
        "id": chance.choice([chance.randrange(10**6), "r-1"]),
        "timestamp": f"2025-03-04T10:15:{chance.randrange(60):02}Z",
        "label": chance.choice(VALUES) if chance.random() < 0.2 else chance.randrange(2),
        "prediction": chance.randrange(2),
        "score": chance.choice([chance.random(), 0.5, 10, 1e-9]),
        "x": {"y": chance.choice(VALUES[:9]), "z": [1, chance.randrange(99)], "e": {}},
    }


def damage(line, chance):
    for _ in range(chance.randint(1, 2)):
        start = chance.randrange(len(line) + 1)
        line = line[:start] + chance.choice([b"", *SCRAPS]) + line[start + chance.randint(0, 2) :]
    return line


def damaged_json(chance, size):
    separators, end = chance.choice([(",", ":"), (", ", ": ")]), chance.choice([b"\n", b"\r\n"])
    lines = [json.dumps(record(chance), separators=separators).encode() for _ in range(size)]
    return [(damage(line, chance) if chance.random() < 0.3 else line) + end for line in lines]
