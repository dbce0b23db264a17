"""What Ray would send to EC2, against botocore's model of the request. No client is made."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from botocore.loaders import Loader
from botocore.model import ServiceModel, Shape
from botocore.validate import ParamValidator

from search_spaces.errors import nearest_hint
from tuner._doctor.cluster_yaml import Finding, Keys, unknown_keys


def request_mistakes(config: dict[str, Any]) -> Iterator[Finding]:
    request = _ec2().operation_model("RunInstances").input_shape
    # Ray picks the request's SubnetId from a list of its own.
    members = {**request.members, "SubnetIds": request.members["SecurityGroupIds"]}
    for name, node_type in config["available_node_types"].items():
        keys, node = ("available_node_types", name, "node_config"), node_type["node_config"]
        if isinstance(template := node.get("LaunchTemplate"), dict):
            # Ray turns the version into text.
            version = str(template.get("Version", "$Default"))
            node = {**node, "LaunchTemplate": {**template, "Version": version}}
        elif "InstanceType" not in node:
            yield Finding("problem", keys, "add an InstanceType.")
        yield from _member_mistakes(node, members, keys)

    ingress = _ec2().operation_model("AuthorizeSecurityGroupIngress").input_shape
    rules = config["provider"].get("security_group", {}).get("IpPermissions", [])
    where = ("provider", "security_group", "IpPermissions")
    yield from _mistakes(rules, ingress.members["IpPermissions"], where)


@cache
def _ec2() -> ServiceModel:
    return ServiceModel(Loader().load_service_model("ec2", "service-2"), "ec2")


def _member_mistakes(
    given: dict[str, Any], members: dict[str, Shape], keys: Keys
) -> Iterator[Finding]:
    yield from unknown_keys(given, members, keys)
    for key, value in given.items():
        if key in members:
            yield from _mistakes(value, members[key], (*keys, key))


def _mistakes(value: Any, shape: Shape, keys: Keys) -> Iterator[Finding]:
    """botocore's validator names no line and skips enumerations, so it gets the leaves only."""
    if shape.type_name == "structure" and isinstance(value, dict):
        yield from _member_mistakes(value, shape.members, keys)
        for key in shape.required_members:
            if key not in value:
                yield Finding("problem", keys, f"add {key}, which EC2 requires.")
    elif shape.type_name == "list" and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _mistakes(item, shape.member, (*keys, index))
    elif ParamValidator().validate(value, shape).has_errors():
        kind = {"structure": "mapping", "long": "integer"}.get(shape.type_name, shape.type_name)
        least = f" (minimum {shape.metadata['min']})" if "min" in shape.metadata else ""
        yield Finding("problem", keys, f"EC2 takes the type {kind}{least} here, not {value!r}.")
    elif (choices := shape.metadata.get("enum")) and value not in choices:
        hint = nearest_hint(value, choices) or " If it is new, upgrade botocore."
        yield Finding("problem", keys, f"botocore knows no {value!r}.{hint}")
