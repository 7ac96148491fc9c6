"""From a function in LLVM's language to machine code, and from that to an address that can be called."""

import ctypes
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from conjucheck.sampling import PYTENSOR_LOCK

ENTRY = "entry_point"
"""The name of the function."""
NOT_FINITE = 4
"""A density's status, in place of 0. nutpie treats a positive one as a divergence, and goes on."""
SPECIAL = "scipy.special."
"""What the name of one of SciPy's functions starts with."""

_ON_DOUBLES = re.compile(r'"double \((double, )+int __pyx_skip_dispatch\)"')


@dataclass(frozen=True)
class Native:
    """A C function in this process."""

    address: int
    kept: Any
    """Whatever must stay in memory for as long as the address is called."""


@cache
def processor() -> tuple[str, str, str]:
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def assembled(text: str) -> bytes:
    """A line with the names of SciPy's functions that the code calls, and then its object file."""
    with PYTENSOR_LOCK, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        machine = _machine()
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
        builder.getModulePassManager().run(module, builder)
        names = [function.name for function in module.functions if function.name.startswith(SPECIAL)]
        return f"{' '.join(names)}\n".encode() + machine.emit_object(module)


def linked(code: bytes) -> Native:
    names, _, object_file = code.partition(b"\n")
    with PYTENSOR_LOCK:
        for name in names.decode().split():
            llvm.add_symbol(name, special_function(name.removeprefix(SPECIAL)))
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", llvm.create_context()), _machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
        engine.finalize_object()
        return Native(engine.get_function_address(ENTRY), (engine, object_file))


@cache
def from_text(text: str) -> Native:
    """For a few lines, which compile as fast as they could be read back."""
    return linked(assembled(text))


@cache
def special_function(name: str) -> int | None:
    """The address of the version of `scipy.special.name` that takes and returns float64."""
    from scipy.special import cython_special

    label_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for known, capsule in vars(cython_special)["__pyx_capi__"].items():
        if re.sub(r"__pyx_fuse[_\d]+", "", known) == name and _ON_DOUBLES.search(repr(capsule)):
            return address_of(capsule, label_of(capsule))
    return None


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = processor()
    target = llvm.Target.from_triple(triple)
    # As Numba sets it for its own code.
    relocation = "static" if target.name.startswith("x86") else "pic" if "ppc" in target.name else "default"
    return target.create_target_machine(name, features, reloc=relocation, codemodel="jitdefault", jit=True)
