"""polyglot.py go LIBRARY | java LIBRARY CLASS_PATH: spends its time in another language, under Python frames."""

import ctypes
import sys

library = ctypes.CDLL(sys.argv[2])
MILLISECONDS = 1000


def call_go():
    library.Spin(MILLISECONDS)


def call_java_again():
    library.call_static(b"work", MILLISECONDS)


def call_java():
    callback = ctypes.CFUNCTYPE(None)(call_java_again)
    if library.start_jvm(f"-Djava.class.path={sys.argv[3]}".encode(), callback) != 0:
        sys.exit("cannot start the JVM")
    library.call_static(b"callBack", 0)


def main():
    {"go": call_go, "java": call_java}[sys.argv[1]]()


main()
