"""Just enough of the protobuf wire format to read and write messages whose layout the caller knows."""

from collections import defaultdict
from functools import cache
from typing import Any

Message = dict[int, list[Any]]


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
        shift += 7


def parse(data: bytes) -> Message:
    """Every value of each field number: an int for a number, bytes for anything with a length."""
    message: Message = defaultdict(list)
    position = 0
    while position < len(data):
        tag, position = _varint(data, position)
        wire_type = tag & 7
        value: int | bytes
        if wire_type == 0:
            value, position = _varint(data, position)
        elif wire_type == 2:
            length, position = _varint(data, position)
            value = data[position : position + length]
            position += length
        elif wire_type in (1, 5):
            length = 8 if wire_type == 1 else 4
            value = int.from_bytes(data[position : position + length], "little")
            position += length
        else:
            raise ValueError(f"unknown wire type {wire_type}")
        message[tag >> 3].append(value)
    if position != len(data):
        raise ValueError("the message is cut short")
    return message


def number(message: Message, field: int) -> int:
    values = message.get(field)
    return values[-1] if values else 0


def numbers(message: Message, field: int) -> list[int]:
    """A repeated integer field, packed or not."""
    result: list[int] = []
    for item in message.get(field, ()):
        if isinstance(item, int):
            result.append(item)
        elif item.isascii():
            result.extend(item)
        else:
            position = 0
            while position < len(item):
                value, position = _varint(item, position)
                result.append(value)
    return result


def signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value


@cache
def encode_varint(value: int) -> bytes:
    value &= 2**64 - 1
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + encode_varint(value >> 7)


def encode_field(field: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return encode_varint(field << 3) + encode_varint(value)
    return encode_varint(field << 3 | 2) + encode_varint(len(value)) + value


def encode_fields(*fields: tuple[int, int | bytes]) -> bytes:
    return b"".join(encode_field(*field) for field in fields)
