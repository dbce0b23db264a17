"""What a valid cluster file would cost or expose. Each rule reads it with Ray's defaults."""

import re
from collections.abc import Iterator
from typing import Any

from tuner._doctor.cluster_yaml import Finding, Keys, leaves

Config = dict[str, Any]

_LONGEST_IDLE_MINUTES = 60
_DASHBOARD_HOST = re.compile(r"--dashboard-host[=\s]+['\"]?([^\s'\";]+)")
_AUTH_OFF = re.compile(r"RAY_AUTH_MODE=['\"]?disabled", re.IGNORECASE)
_UNPINNED_RAY = re.compile(r"ray-wheels/latest|rayproject/ray[\w-]*:(latest|nightly)")


def open_ports(config: Config) -> Iterator[Finding]:
    rules = config["provider"].get("security_group", {}).get("IpPermissions", [])
    for index, rule in enumerate(rules):
        if not isinstance(rule, dict):
            continue
        protocol, first, last = (rule.get(key) for key in ("IpProtocol", "FromPort", "ToPort"))
        is_ssh = str(protocol).lower() in ("tcp", "6") and first == last == 22
        if not is_ssh and rule.keys() & {"IpRanges", "Ipv6Ranges", "PrefixListIds"}:
            ports = f"port {first}" if first == last else f"ports {first} to {last}"
            yield Finding(
                "problem",
                ("provider", "security_group", "IpPermissions", index),
                f"this opens {'every port' if str(protocol) == '-1' else ports}. "
                "Remove it, and forward what you need with `ray exec --port-forward`.",
            )
    for keys, node_type in _node_types(config):
        for key in node_type["node_config"].keys() & {"SecurityGroupIds", "NetworkInterfaces"}:
            yield Finding(
                "warning",
                (*keys, "node_config", key),
                "a group's rules cannot be read offline. See that they admit only SSH and itself.",
            )


def open_access(config: Config) -> Iterator[Finding]:
    anyone = "so whoever reaches Ray's ports can run code"
    if config.get("auth_mode") == "disabled":
        yield Finding("problem", ("auth_mode",), f"authentication is off, {anyone}. Set token.")
    for keys, command in _commands(config):
        if _AUTH_OFF.search(command):
            yield Finding("problem", keys, f"RAY_AUTH_MODE is disabled, {anyone}. Remove it.")
        for host in _DASHBOARD_HOST.findall(command):
            if host not in ("127.0.0.1", "localhost", "::1"):
                yield Finding(
                    "problem",
                    keys,
                    f"the dashboard listens on {host}. "
                    "Start the head with --include-dashboard=false and no --dashboard-host.",
                )


def standing_costs(config: Config) -> Iterator[Finding]:
    if config["provider"].get("cache_stopped_nodes", True):
        yield Finding(
            "warning",
            ("provider", "cache_stopped_nodes"),
            "`ray down` only stops on-demand nodes, and their disks are still billed. Set false.",
        )
    idle: dict[Keys, float] = {("idle_timeout_minutes",): config["idle_timeout_minutes"]}
    for keys, node_type in _node_types(config):
        node = node_type["node_config"]
        for inner, value in leaves(node, (*keys, "node_config")):
            if inner[-1] == "DeleteOnTermination" and value is False:
                yield Finding("warning", inner, "this outlives its node, and is billed. Set true.")
        if keys[-1] == config["head_node_type"]:
            continue
        if kept := node_type["min_workers"]:
            message = f"these workers never scale below {kept}, and are billed while idle. Set 0."
            yield Finding("warning", (*keys, "min_workers"), message)
        if not node.keys() & {"InstanceMarketOptions", "LaunchTemplate"}:
            message = "these workers are on demand. Add InstanceMarketOptions: {MarketType: spot}."
            yield Finding("warning", (*keys, "node_config"), message)
        idle[*keys, "idle_timeout_s"] = node_type.get("idle_timeout_s", 0) / 60
    for keys, minutes in idle.items():
        if minutes > _LONGEST_IDLE_MINUTES:
            yield Finding("warning", keys, f"an idle worker is billed for {minutes:g} minutes.")


def unpinned_versions(config: Config) -> Iterator[Finding]:
    for keys, text in [*_commands(config), *leaves(config.get("docker", {}), ("docker",))]:
        if _UNPINNED_RAY.search(str(text)):
            message = "this takes the newest Ray, not the locked one. Run ./install instead."
            yield Finding("problem", keys, message)
    if config["provider"]["type"] != "aws":
        return
    for keys, node_type in _node_types(config):
        node = node_type["node_config"]
        image, where = str(node.get("ImageId", "")), (*keys, "node_config", "ImageId")
        if image.lower() in ("", "latest_dlami") and "LaunchTemplate" not in node:
            message = "Ray would pick Ubuntu 18.04, too old for this torch. Give an image's id."
            yield Finding("problem", where, message)
        elif image.startswith("resolve:ssm:") and "/latest/" in image:
            yield Finding("warning", where, "this image changes with each release. Give its id.")
        elif image and not image.startswith(("ami-", "resolve:ssm:")):
            yield Finding("problem", where, f"{image!r} is no image's id, which begins with ami-.")


def unfit_nodes(config: Config) -> Iterator[Finding]:
    for keys, node_type in _node_types(config):
        resources, where = node_type["resources"], (*keys, "resources")
        if keys[-1] == config["head_node_type"]:
            if resources.get("CPU") != 0 and not resources.get("GPU"):
                yield Finding("warning", where, "trials may land on the head. Give it CPU: 0.")
            continue
        named = any(str(name).startswith("accelerator_type:") for name in resources)
        if "CPU" not in resources or (resources.get("GPU") and not named):
            message = "state CPU, GPU and accelerator_type:NAME, from which a sweep is sized."
            yield Finding("warning", where, message)
        if not node_type["node_config"].keys() & {"IamInstanceProfile", "LaunchTemplate"}:
            message = "without an IamInstanceProfile, these workers cannot reach a bucket."
            yield Finding("warning", (*keys, "node_config"), message)


def _node_types(config: Config) -> Iterator[tuple[Keys, Config]]:
    for name, node_type in config["available_node_types"].items():
        yield ("available_node_types", name), node_type


def _commands(config: Config) -> Iterator[tuple[Keys, str]]:
    for keys, value in leaves(config):
        if len(keys) > 1 and str(keys[-2]).endswith("_commands"):
            yield keys, str(value)
