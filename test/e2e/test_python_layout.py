"""Quartet's offsets against the headers of each Python under test."""

import pytest

from support.paths import ROOT
from support.pythons import PYTHONS, describe_python

HEADERS = {
    8: ["pycore_pystate"],
    9: ["pycore_runtime", "pycore_interp"],
    11: ["pycore_frame", "pycore_dict"],
    14: ["pycore_interpframe"],
}

# First minor version, last, Quartet's name, the member, and its place among the offsets that a build carries.
FACTS = """
 8 99 runtime_interpreters   _PyRuntimeState,interpreters.head     runtime_state.interpreters_head
 8 99 interpreter_next       PyInterpreterState,next               interpreter_state.next
 8 10 interpreter_threads    PyInterpreterState,tstate_head
11 99 interpreter_threads    PyInterpreterState,threads.head       interpreter_state.threads_head
 8 99 thread_next            PyThreadState,next                    thread_state.next
 8 99 thread_id              PyThreadState,thread_id               thread_state.thread_id
 8 10 thread_frame           PyThreadState,frame
11 12 thread_frame           PyThreadState,cframe
13 99 thread_frame           PyThreadState,current_frame           thread_state.current_frame
15 99 thread_base_frame      PyThreadState,base_frame              thread_state.base_frame
11 12 record_frame           _PyCFrame,current_frame
 8 10 frame_previous         PyFrameObject,f_back
11 99 frame_previous         _PyInterpreterFrame,previous          interpreter_frame.previous
 8 10 frame_code             PyFrameObject,f_code
11 12 frame_code             _PyInterpreterFrame,f_code
13 99 frame_code             _PyInterpreterFrame,f_executable      interpreter_frame.executable
 8 10 frame_instruction      PyFrameObject,f_lasti
11 12 frame_instruction      _PyInterpreterFrame,prev_instr
13 99 frame_instruction      _PyInterpreterFrame,instr_ptr         interpreter_frame.instr_ptr
11 11 frame_entry            _PyInterpreterFrame,is_entry
12 99 frame_entry            _PyInterpreterFrame,owner             interpreter_frame.owner
 8 10 code_name              PyCodeObject,co_name
11 99 code_name              PyCodeObject,co_qualname              code_object.qualname
 8 99 code_file              PyCodeObject,co_filename              code_object.filename
 8 99 code_first_line        PyCodeObject,co_firstlineno           code_object.firstlineno
 8  9 code_lines             PyCodeObject,co_lnotab
10 99 code_lines             PyCodeObject,co_linetable             code_object.linetable
11 99 code_instructions      PyCodeObject,co_code_adaptive         code_object.co_code_adaptive
 8 99 ascii_text             PyCompactUnicodeObject,utf8_length
 8 99 other_text             PyUnicodeObject,data
 8 10 function_code          PyFunctionObject,func_code
 8 10 function_name          PyFunctionObject,func_qualname
 8 10 function_closure       PyFunctionObject,func_closure
 8 11 interpreter_modules    PyInterpreterState,modules
12 99 interpreter_modules    PyInterpreterState,imports.modules    interpreter_state.imports_modules
13 13 thread_bytes           _PyThreadStateImpl,asyncio_running_loop thread_state.size
14 14 thread_bytes           _PyThreadStateImpl,refcount           thread_state.size
15 99 thread_bytes           _PyThreadStateImpl,base_frame         thread_state.size
11 12 asyncio.thread_dict    PyThreadState,dict
11 99 asyncio.type_keys      PyHeapTypeObject,ht_cached_keys
11 99 asyncio.values_start   PyDictValues,values
11 99 asyncio.tuple_items    PyTupleObject,ob_item
11 99 asyncio.generator_state PyCoroObject,cr_frame_state
11 99 asyncio.generator_frame PyCoroObject,cr_iframe
11 13 asyncio.frame_stack    _PyInterpreterFrame,stacktop
14 99 asyncio.frame_stack    _PyInterpreterFrame,stackpointer
11 99 asyncio.frame_locals   _PyInterpreterFrame,localsplus
11 99 PYTHON_TYPE_BYTES      PyTypeObject,tp_basicsize
11 99 PYTHON_TYPE_MEMBERS    PyTypeObject,tp_members
11 99 PYTHON_TYPE_BASE       PyTypeObject,tp_base
11 99 PYTHON_TYPE_DICT_OFFSET PyTypeObject,tp_dictoffset
11 99 PYTHON_DICT_VALUES     PyDictObject,ma_values
11 99 PYTHON_LIST_ITEMS      PyListObject,ob_item
11 99 PYTHON_SET_USED        PySetObject,used
11 99 PYTHON_SET_MASK        PySetObject,mask
11 99 PYTHON_SET_TABLE       PySetObject,table
11 99 PYTHON_FUNCTION_NAME   PyFunctionObject,func_qualname
11 99 PYTHON_FUNCTION_CLOSURE PyFunctionObject,func_closure
 8 99 PYTHON_OBJECT_TYPE     PyObject,ob_type
 8 99 PYTHON_OBJECT_SIZE     PyVarObject,ob_size
 8 99 PYTHON_STRING_STATE    PyASCIIObject,state
 8 99 PYTHON_BYTES_DATA      PyBytesObject,ob_sval
 8 99 PYTHON_TYPE_NAME       PyTypeObject,tp_name
 8 99 PYTHON_TYPE_FLAGS      PyTypeObject,tp_flags
 8 10 PYTHON_TYPE_DICT       PyTypeObject,tp_dict
 8 99 PYTHON_DICT_KEYS       PyDictObject,ma_keys
 8 10 PYTHON_FRAME_GLOBALS   PyFrameObject,f_globals
 8 10 PYTHON_CODE_CONSTANTS  PyCodeObject,co_consts
"""
FREE_THREADED_FACTS = """
14 99 frame_copy             _PyInterpreterFrame,tlbc_index        interpreter_frame.tlbc_index
14 99 code_copies            PyCodeObject,co_tlbc                  code_object.co_tlbc
"""


def checking_program(build, facts):
    """Prints each name, the header's offset and Quartet's."""
    minor, free_threaded = build.minor, int(not build.has_gil)
    headers = [f"internal/{name}.h" for first, names in HEADERS.items() if minor >= first for name in names]
    lines = ["#define Py_BUILD_CORE"]
    lines += [f"#include <{name}>" for name in ["Python.h", "stddef.h", "frameobject.h", *headers]]
    lines += ['#include "runtime/python/layout.c"', '#include "runtime/python/asyncio_layout.c"', "int main(void) {"]
    lines += [f"struct python_layout layout = *python_layout_of({minor});"]
    if minor >= 11:
        lines += [f"struct asyncio_layout asyncio = *asyncio_layout_of({minor}, {free_threaded});"]
    if minor >= 13:
        lines += ['union { _Py_DebugOffsets own; uint8_t bytes[4096]; } u = {{"xdebugpy", PY_VERSION_HEX}};']
        lines += [f"u.own.free_threaded = {free_threaded};"]
        lines += [f"u.own.{own[0]} = offsetof({member});" for _, member, *own in facts if own]
        lines += [f"if (!python_layout_adopt(&layout, {minor}, u.bytes)) return 1;"]
    for name, member, *_ in facts:
        ours = f"layout.object_extra + {name}" if name.isupper() else name if "." in name else f"layout.{name}"
        lines += [f'printf("{name} %zu %d\\n", offsetof({member}), {ours});']
    return "\n".join([*lines, "}"])


@pytest.mark.tools("cc")
@pytest.mark.parametrize("python", PYTHONS)
def test_offsets_are_those_of_the_headers(processes, tmp_path, python):
    build = describe_python(python)
    if not (build.include / "internal").is_dir():
        pytest.skip(f"needs the headers of {python}")
    rows = [line.split() for line in (FACTS + FREE_THREADED_FACTS * (not build.has_gil)).splitlines() if line]
    facts = [fact for first, last, *fact in rows if int(first) <= build.minor <= int(last)]
    (tmp_path / "check.c").write_text(checking_program(build, facts))
    folders = [build.include, build.include / "internal/mimalloc", ROOT / "src"]
    processes.output("cc", *(f"-I{folder}" for folder in folders), "check.c", "-o", "check")
    printed = [line.split() for line in processes.output(tmp_path / "check").splitlines()]
    assert len(printed) == len(facts)
    assert {name: ours for name, _, ours in printed} == {name: theirs for name, theirs, _ in printed}
