"""Edits the copy of a pom.xml, so that it depends on the build under test and on no other ORT."""

from pathlib import Path
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from ortdiff.builds.compatibility import JAVA_ARTIFACTS, JAVA_GROUP
from ortdiff.builds.recipe import BuildError


def pin_ort(pom: Path, artifact: str, version: str) -> None:
    try:
        document = minidom.parseString(pom.read_bytes())
    except (ExpatError, ValueError) as error:
        raise BuildError(f"{pom.parent.name}/pom.xml is not valid XML: {error}.") from error
    project = document.documentElement
    assert project
    for listed in document.getElementsByTagName("dependencies"):
        if listed.parentNode and listed.parentNode.nodeName != "plugin":
            for dependency in _children(listed, "dependency"):
                _rid_of_ort(listed, dependency)
    own = _add(_child(project, "dependencies"), "dependency")
    # The scope is given, since one that a parent manages would apply otherwise.
    _fill(own, groupId=JAVA_GROUP, artifactId=artifact, version=version, scope="compile")
    pom.unlink()  # it may be read-only, or a link that two modules share
    pom.write_bytes(document.toxml(encoding="UTF-8"))


def _rid_of_ort(listed: minidom.Element, dependency: minidom.Element) -> None:
    name = _text(dependency, "artifactId")
    if _text(dependency, "groupId") == JAVA_GROUP and (name in JAVA_ARTIFACTS or "${" in name):
        listed.removeChild(dependency)
    elif listed.parentNode and listed.parentNode.nodeName != "dependencyManagement":
        for artifact in JAVA_ARTIFACTS:
            _fill(
                _add(_child(dependency, "exclusions"), "exclusion"), groupId=JAVA_GROUP, artifactId=artifact
            )


def _children(parent: minidom.Element, name: str) -> list[minidom.Element]:
    return [node for node in parent.childNodes if isinstance(node, minidom.Element) and node.tagName == name]


def _child(parent: minidom.Element, name: str) -> minidom.Element:
    return next(iter(_children(parent, name)), None) or _add(parent, name)


def _text(parent: minidom.Element, name: str) -> str:
    nodes = (node for child in _children(parent, name) for node in child.childNodes)
    return "".join(node.data for node in nodes if isinstance(node, minidom.Text)).strip()


def _add(parent: minidom.Element, name: str) -> minidom.Element:
    assert parent.ownerDocument
    return parent.appendChild(parent.ownerDocument.createElement(name))


def _fill(parent: minidom.Element, **texts: str) -> None:
    assert parent.ownerDocument
    for name, text in texts.items():
        _add(parent, name).appendChild(parent.ownerDocument.createTextNode(text))
