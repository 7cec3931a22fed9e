import json

import pytest

from evalveto.readers.node.project import project_of
from evalveto.workspace.node.versions import Wanted, best_node, wanted_manager, wanted_node
from evalveto.workspace.process import SetupFailed

OFFERED = ["18.20.5", "20.9.0", "20.12.2", "20.20.2", "22.22.3", "24.3.0", "24.16.0", "25.8.2", "26.10.0", "9.9.0rc1"]


def written(top, files):
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return top


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({}, "24.16.0"),
        ({".nvmrc": "\ufeff# ours\r\nv20 # for now\r\n"}, "20.20.2"),
        ({".nvmrc": "lts/Jod"}, "22.22.3"),
        ({".nvmrc": "lts/*"}, "24.16.0"),
        ({".nvmrc": "node", "package.json": {"engines": {"node": "22.x"}}}, "22.22.3"),
        ({".nvmrc": "18", "web/.node-version": "24.3.0\n"}, "24.3.0"),
        ({".node-version": "20.11.1"}, "20.12.2"),
        ({".node-version": "22.99"}, "22.22.3"),
        ({".tool-versions": "python 3.12.1\nnodejs 20.9.0 system\n"}, "20.9.0"),
        ({"package.json": {"volta": {"node": "20.9.0"}}, "web/package.json": {"engines": {"node": ">=18"}}}, "20.9.0"),
        ({"package.json": {"engines": {"node": ">= 18"}}}, "24.16.0"),
        ({"package.json": {"engines": {"node": ">=25"}}}, "26.10.0"),
        ({"package.json": {"engines": {"node": "^18.17.0 || >=20.5.0  <23"}}}, "22.22.3"),
        ({"package.json": {"devEngines": {"runtime": {"name": "node", "version": "^20"}}}}, "20.20.2"),
        ({".nvmrc": "99"}, None),
    ],
)
def test_the_node_that_a_project_gets(tmp_path, files, version):
    assert best_node(wanted_node(written(tmp_path, files) / "web", tmp_path), OFFERED) == version


def test_a_version_that_is_not_understood_is_an_error(tmp_path):
    with pytest.raises(SetupFailed, match=r"\.nvmrc: `twenty` is no version of Node"):
        wanted_node(written(tmp_path, {".nvmrc": "twenty"}), tmp_path)
    assert not Wanted("Node").fits("")


@pytest.mark.parametrize(
    ("manifest", "files", "needed", "fetched"),
    [
        ({}, {}, "npm *", "*"),
        ({}, {"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm 8", "8"),
        ({}, {"pnpm-lock.yaml": "lockfileVersion: '9.0'", "package-lock.json": ""}, "pnpm >=9", "10"),
        ({"engines": {"pnpm": ">=8"}}, {"pnpm-lock.yaml": "lockfileVersion: '9.0'"}, "pnpm >=8", "10"),
        ({"packageManager": "npm@10.9.0"}, {"yarn.lock": ""}, "npm 10.9.0", "10.9.0"),
        ({}, {"yarn.lock": "# yarn lockfile v1"}, "yarn 1", "1"),
        ({}, {"yarn.lock": "__metadata:\r\n  version: 6\r\n"}, "yarn 3", "3"),
        ({}, {"yarn.lock": "__metadata:\n  version: 8\n"}, "yarn 4", "4"),
    ],
)
def test_the_package_manager_of_a_workspace(tmp_path, manifest, files, needed, fetched):
    member = {"apps/web/package.json": {"dependencies": {"ai": "*"}}, "apps/web/evals/package.json": {"type": "module"}}
    written(tmp_path, files | member | {"package.json": manifest | {"workspaces": {"packages": ["./apps/*"]}}})
    project = project_of(tmp_path / "apps/web/evals", tmp_path)
    wanted, to_fetch = wanted_manager(project, project.locks())
    assert (project.folder, f"{wanted.name} {wanted.range}", to_fetch) == (tmp_path, needed, fetched)
