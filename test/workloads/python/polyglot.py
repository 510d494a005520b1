"""polyglot.py go LIBRARY | java LIBRARY CLASS_PATH: spends its time in another language, under Python frames."""

import ctypes
import sys

library = ctypes.CDLL(sys.argv[2])
ROUNDS = 300


def call_go():
    library.Spin(ROUNDS)


def nap_in_go():
    library.Nap(200)


def use_go():
    call_go()
    nap_in_go()


def allocate():
    library.Allocate(64)
    for _ in range(4):
        bytearray(8 << 20)
    print("ready", flush=True)
    input()


def call_java_again():
    library.call_static(b"work", ROUNDS)


def descend(depth):
    return descend(depth - 1) if depth else library.call_static(b"descend", 100)


def descend_early():
    descend(450)


def call_java():
    callback = ctypes.CFUNCTYPE(None)(call_java_again)
    if library.start_jvm(f"-Djava.class.path={sys.argv[3]}".encode(), callback) != 0:
        sys.exit("cannot start the JVM")
    descend_early()
    print("ready", flush=True)
    input()
    descend(450)
    print("descended", flush=True)
    input()
    library.call_static(b"callBack", 0)


def main():
    {"go": use_go, "allocate": allocate, "java": call_java}[sys.argv[1]]()


main()
