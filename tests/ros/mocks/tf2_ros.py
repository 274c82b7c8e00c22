"""A mock of the part of tf2_ros that habitree calls, for environments without that package.

It keeps only the latest transform of each frame, and assumes that all rotations are about the z axis.
"""

import math

from geometry_msgs.msg import TransformStamped


class Buffer:
    def __init__(self):
        self._transforms = {}  # by child frame

    def set_transform(self, transform, authority):
        self._transforms[transform.child_frame_id] = transform

    def set_transform_static(self, transform, authority):
        transform.header.stamp.sec = transform.header.stamp.nanosec = 0
        self.set_transform(transform, authority)

    def can_transform(self, target_frame, source_frame, time):
        return self._find_chain(target_frame, source_frame) is not None

    def lookup_transform(self, target_frame, source_frame, time):
        chain = self._find_chain(target_frame, source_frame)
        position, yaw = 0j, 0.0
        for link in chain:
            translation, rotation = link.transform.translation, link.transform.rotation
            angle = 2 * math.atan2(rotation.z, rotation.w)
            position = complex(translation.x, translation.y) + position * complex(math.cos(angle), math.sin(angle))
            yaw += angle
        result = TransformStamped(child_frame_id=source_frame)
        result.header.frame_id = target_frame
        stamps = [link.header.stamp for link in chain if link.header.stamp != result.header.stamp]  # 0 means static
        result.header.stamp = min(stamps, key=lambda stamp: (stamp.sec, stamp.nanosec), default=result.header.stamp)
        result.transform.translation.x, result.transform.translation.y = position.real, position.imag
        result.transform.rotation.z, result.transform.rotation.w = math.sin(yaw / 2), math.cos(yaw / 2)
        return result

    def _find_chain(self, ancestor_frame, frame):
        """Return the transforms from `frame` up to `ancestor_frame`, or None if that is not an ancestor."""
        chain = []
        while frame != ancestor_frame:
            if frame not in self._transforms:
                return None
            chain.append(self._transforms[frame])
            frame = chain[-1].header.frame_id
        return chain
