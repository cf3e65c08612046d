"""Lists what compiled code relies on in a header, one fact to a line, from its debug information."""

import re
import xml.etree.ElementTree as ET

from programs import output_of


class Types:
    def __init__(self, corpus):
        self.by_id = {element.get("id"): element for element in corpus.iter() if element.get("id")}

    def spell(self, user):
        """The type that an element refers to. Qualifiers are left out, since they change no layout."""
        element = self.by_id[user.get("type-id")]
        match element.tag:
            case "pointer-type-def":
                return f"{self.spell(element)}*"
            case "qualified-type-def":
                return self.spell(element)
            case "array-type-def":
                lengths = [re.sub(r"\D", "", each.get("length")) for each in element]
                return self.spell(element) + "".join(f"[{length}]" for length in lengths)
            case "function-type":
                parameters = [
                    "..." if each.get("is-variadic") else self.spell(each)
                    for each in element.findall("parameter")
                ]
                return f"{self.spell(element.find('return'))}({', '.join(parameters)})"
        return "anonymous" if element.get("is-anonymous") else element.get("name")


def facts_of(headers, functions, names, flags, folder):
    """Of the functions, and of the structs, enums and numeric macros that match the pattern `names`."""
    source, library = folder / "probe.c", folder / "probe.so"
    lines = [f"#include <{header}>" for header in headers]
    lines += [f"typeof({function}) *probe_{function};" for function in functions]
    source.write_text("\n".join([*lines, "int probe;\n"]))
    compiler = ["cc", "-std=gnu23", "-D_GNU_SOURCE", *flags, source]
    output_of(*compiler, "-gdwarf-4", "-fno-eliminate-unused-debug-types", "-shared", "-fPIC", "-o", library)
    corpus = ET.fromstring(output_of("abidw", "--load-all-types", library))
    types = Types(corpus)

    facts = set()
    for element in corpus.iter():
        name = element.get("name", "")
        if element.tag == "var-decl" and name.startswith("probe_"):
            facts.add(f"function {name.removeprefix('probe_')}: {types.spell(element)[:-1]}")
        elif element.tag == "enumerator" and re.match(names, name, re.IGNORECASE):
            facts.add(f"constant {name} = {element.get('value')}")
        elif element.tag == "class-decl" and element.get("size-in-bits") and re.match(names, name):
            facts.add(f"size of {name} = {int(element.get('size-in-bits')) // 8}")
            for member in element.findall("data-member"):
                offset, field = int(member.get("layout-offset-in-bits")) // 8, member.find("var-decl")
                facts.add(f"member {name} +{offset:03} {field.get('name')}: {types.spell(field)}")
    for name, value in re.findall(r"^#define (\w+) (\d+)$", output_of(*compiler, "-dM", "-E"), re.MULTILINE):
        if re.match(names, name, re.IGNORECASE):
            facts.add(f"constant {name} = {value}")
    return facts
