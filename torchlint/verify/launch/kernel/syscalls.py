"""The numbers of the system calls that the sandbox looks at."""

from __future__ import annotations

import platform
import sys
from typing import NamedTuple


class Architecture(NamedTuple):
    audit_code: int
    numbers: dict[str, int]


_EVERYWHERE = {
    "pidfd_send_signal": 424, "io_uring_setup": 425, "openat2": 437, "fchmodat2": 452, "setxattrat": 463,
    "removexattrat": 466, "file_setattr": 469,
}  # fmt: skip
ARCHITECTURES = {
    "x86_64": Architecture(0xC000003E, dict(
        _EVERYWHERE, open=2, ioctl=16, shmat=30, shmctl=31, socket=41, connect=42, accept=43, sendto=44, sendmsg=46,
        bind=49, kill=62, semop=65, semctl=66, msgsnd=69, msgrcv=70, msgctl=71, truncate=76, rename=82, mkdir=83,
        rmdir=84, creat=85, link=86, unlink=87, symlink=88, chmod=90, fchmod=91, chown=92, fchown=93, lchown=94,
        rt_sigqueueinfo=129, utime=132, mknod=133, setpriority=141, sched_setparam=142, sched_setscheduler=144,
        setxattr=188, lsetxattr=189, fsetxattr=190, removexattr=197, lremovexattr=198, fremovexattr=199, tkill=200,
        sched_setaffinity=203, semtimedop=220, tgkill=234, utimes=235, mq_open=240, mq_unlink=241, ioprio_set=251,
        openat=257, mkdirat=258, mknodat=259, fchownat=260, futimesat=261, unlinkat=263, renameat=264, linkat=265,
        symlinkat=266, fchmodat=268, utimensat=280, fallocate=285, accept4=288, rt_tgsigqueueinfo=297, prlimit64=302,
        sendmmsg=307, sched_setattr=314, renameat2=316, seccomp=317,
    )),
    "aarch64": Architecture(0xC00000B7, dict(
        _EVERYWHERE, setxattr=5, lsetxattr=6, fsetxattr=7, removexattr=14, lremovexattr=15, fremovexattr=16, ioctl=29,
        ioprio_set=30, mknodat=33, mkdirat=34, unlinkat=35, symlinkat=36, linkat=37, renameat=38, truncate=45,
        fallocate=47, fchmod=52, fchmodat=53, fchownat=54, fchown=55, openat=56, utimensat=88, sched_setparam=118,
        sched_setscheduler=119, sched_setaffinity=122, kill=129, tkill=130, tgkill=131, rt_sigqueueinfo=138,
        setpriority=140, mq_open=180, mq_unlink=181, msgctl=187, msgrcv=188, msgsnd=189, semctl=191, semtimedop=192,
        semop=193, shmctl=195, shmat=196, socket=198, bind=200, accept=202, connect=203, sendto=206, sendmsg=211,
        rt_tgsigqueueinfo=240, accept4=242, prlimit64=261, sendmmsg=269, sched_setattr=274, renameat2=276, seccomp=277,
    )),
}  # fmt: skip


def architecture() -> Architecture | None:
    return ARCHITECTURES.get(platform.machine()) if sys.platform == "linux" and sys.maxsize > 2**32 else None
