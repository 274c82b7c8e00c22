"""Creates nodes whose Fast DDS participant uses UDP only.

Fast DDS's shared-memory transport takes interprocess locks. A process that is suspended or killed while it holds one
blocks the other writers, the watchdog included, for a second or more.
"""

import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

import rclpy
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import get_rmw_implementation_identifier

PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")  # Fast DDS 3, and 2
PROFILE_FILES = ("DEFAULT_FASTDDS_PROFILES.xml", "DEFAULT_FASTRTPS_PROFILES.xml")  # read from the working directory
LOCALHOST_PROFILE = """<?xml version="1.0" encoding="UTF-8"?>
<dds xmlns="http://www.eprosima.com"><profiles>
  <transport_descriptors><transport_descriptor>
    <transport_id>habitree_udp</transport_id>
    <type>UDPv4</type>
    <maxInitialPeersRange>32</maxInitialPeersRange>
  </transport_descriptor></transport_descriptors>
  <participant profile_name="habitree" is_default_profile="true"><rtps>
    <useBuiltinTransports>false</useBuiltinTransports>
    <userTransports><transport_id>habitree_udp</transport_id></userTransports>
    <builtin>
      <metatrafficUnicastLocatorList><locator><udpv4/></locator></metatrafficUnicastLocatorList>
      <initialPeersList>{peers}</initialPeersList>
    </builtin>
  </rtps></participant>
</profiles></dds>
"""
"""What rmw_fastrtps configures for the LOCALHOST range, without shared memory: no multicast, and unicast peers."""


@contextmanager
def init_without_shared_memory(arguments: Sequence[str] = ()) -> Iterator[None]:
    """Initialise rclpy, for a node that is created inside the block. The environment is restored after the block.

    rclpy gets no signal handlers, since it would close the node before a last zero velocity could be sent.

    Args:
        arguments: The ROS command-line arguments.
    """
    original_environment = dict(os.environ)
    with NamedTemporaryFile(prefix="habitree-fastdds-", suffix=".xml") as profile:
        if get_rmw_implementation_identifier().startswith("rmw_fastrtps"):
            os.environ.update(configure_udp(original_environment, Path(profile.name)))
        try:
            rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
            yield
        finally:
            os.environ.clear()
            os.environ.update(original_environment)


def configure_udp(environment: Mapping[str, str], profile_path: Path) -> dict[str, str]:
    """Return the environment variables that restrict Fast DDS to UDP and keep the discovery range.

    `FASTDDS_BUILTIN_TRANSPORTS` suffices, except in the LOCALHOST range, where rmw_fastrtps always adds shared memory.
    An equivalent profile then replaces that range. A user's own profile or choice of transports is never overridden.

    Args:
        environment: The user's environment variables.
        profile_path: The file to which the profile is written, if one is needed.

    Raises:
        OSError: If a name in `ROS_STATIC_PEERS` cannot be resolved.
    """
    if environment.get("FASTDDS_BUILTIN_TRANSPORTS") not in (None, "", "UDPv4"):
        return {}
    distribution = environment.get("ROS_DISTRO", "")
    is_localhost_only = environment.get("ROS_LOCALHOST_ONLY") == "1" and distribution == "jazzy"  # removed in Kilted
    is_localhost = is_localhost_only or environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    has_user_profile = any(map(environment.get, PROFILE_VARIABLES)) or any(map(os.path.exists, PROFILE_FILES))
    if has_user_profile or not is_localhost:
        return {"FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}
    static_peers = [] if is_localhost_only else environment.get("ROS_STATIC_PEERS", "").split(";")
    addresses = [socket.gethostbyname(peer) for peer in (*static_peers, "127.0.0.1") if peer]
    peers = "".join(f"<locator><udpv4><address>{address}</address></udpv4></locator>" for address in addresses)
    profile_path.write_text(LOCALHOST_PROFILE.format(peers=peers))
    variables = PROFILE_VARIABLES[:1] if distribution > "jazzy" else PROFILE_VARIABLES  # Kilted deprecates the second
    overrides = {**dict.fromkeys(variables, str(profile_path)), "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT"}
    return {**overrides, "ROS_LOCALHOST_ONLY": ""}


def uses_shared_memory(pid: int) -> bool:
    """Return whether the process has mapped a port of Fast DDS's shared-memory transport."""
    maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
    return any(f"/{prefix}_port" in maps for prefix in ("fastrtps", "fastdds"))
