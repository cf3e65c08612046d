"""Shapes that no test spells out whole."""

SAMPLES = [
    "gpus=0:0,1:1\nfence-xids=13;31\nignore-xids=48\nprobe-timeout=5s",
    "cards=acl0/243:0\nallowed-minors=0,1\nmodel=a10",
    "resource=board\ncommand=./list;-a\nguard=60\nidle-env=A=1\ncount=2\nmemory=1Gi;2Gi\nnuma=0",
    "\tGPU0\tGPU1\tCPU Affinity\tNUMA Affinity\nGPU0\t X \tNV2\t0-3\t0\nGPU1\tNV2\t X \t4-7\t1\n",
    "acl0\nPhysical Dev Name Status Information\npac_ee00000 Passed PAC (pac)\n"
    "PCIe 3b:00.0\nDIAGNOSTIC_PASSED",
    b'XeonFPGA\xb7GBSv001\xa0\0\0\0{"afu-image": {"interface-uuid": "69528db6eb31577a8c3668f9faa081f6", '
    b'"accelerator-clusters": [{"accelerator-type-uuid": "d8424dc4a4a3c413f89e433683f9040b"}]}}'
    b"  \x19\xfd\xea\xb6\0\0\0\0",
    b"xclbin2" + b"\0" * 297 + b"\xf0\1" + b"\0" * 46 + b"xilinx_u280" + b"\0" * 53 + b"\1" + b"\0" * 100,
]
