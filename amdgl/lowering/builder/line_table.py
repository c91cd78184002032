"""Line tables, by which the simulator names the source of an instruction."""

from llvmlite import ir

from amdgl.diagnostics import Location

_MAX_LINE, _MAX_COLUMN = 2**32 - 1, 2**16 - 1


def _file(module: ir.Module, location: Location) -> ir.Value:
    return module.add_debug_info("DIFile", {"filename": location.file, "directory": ""})


def add_compile_unit(module: ir.Module, location: Location) -> ir.Value:
    fields = {
        "language": ir.DIToken("DW_LANG_C"),
        "file": _file(module, location),
        "producer": "amdgl",
        "isOptimized": True,
        "emissionKind": ir.DIToken("LineTablesOnly"),
    }
    unit = module.add_debug_info("DICompileUnit", fields, is_distinct=True)
    module.add_named_metadata("llvm.dbg.cu", unit)
    return unit


class FunctionLines:
    def __init__(self, function: ir.Function, unit: ir.Value, location: Location) -> None:
        self._module = function.module
        self._location = location
        self._suffixes: dict[Location, str] = {}
        fields = {
            "name": function.name,
            "file": _file(self._module, location),
            "line": min(location.line, _MAX_LINE),
            "type": self._module.add_debug_info("DISubroutineType", {"types": self._module.add_metadata([])}),
            "spFlags": ir.DIToken("DISPFlagDefinition | DISPFlagOptimized"),
            "unit": unit,
        }
        self._subprogram = self._module.add_debug_info("DISubprogram", fields, is_distinct=True)
        function.set_metadata("dbg", self._subprogram)

    def suffix(self, location: Location | None) -> str:
        """The text that puts an instruction at `location`."""
        location = location or self._location
        if location not in self._suffixes:
            scope = self._subprogram
            if location.file != self._location.file:
                block = {"scope": scope, "file": _file(self._module, location), "discriminator": 0}
                scope = self._module.add_debug_info("DILexicalBlockFile", block)
            place = {"line": min(location.line, _MAX_LINE), "column": min(location.column, _MAX_COLUMN)}
            node = self._module.add_debug_info("DILocation", {**place, "scope": scope})
            self._suffixes[location] = f", !dbg {node.get_reference()}"
        return self._suffixes[location]
