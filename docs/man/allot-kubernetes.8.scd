allot-kubernetes(8)

# NAME

allot-kubernetes - offer allot's devices to the kubelet

# SYNOPSIS

*allot-kubernetes* [_OPTIONS_]

# DESCRIPTION

A device plugin for the devices in *allotd*(8)'s pool *kubernetes*. It runs on
the host as root, in the foreground, and logs to standard error. It waits for
allotd and the kubelet, and any of the three may restart while pods run. Its
unit is _allot-kubernetes.service_.

# OPTIONS

*--name* _RESOURCE_=_NAME_
	Offers a resource as _NAME_, such as nvidia.com/gpu, and not as
	allot.io/_RESOURCE_. Give it once for each resource.

*--bitstreams* _DIR_
	Each file here is offered as bitstream.allot.io/_NAME_, which a pod asks for
	beside its cards. The default is _/etc/allot/bitstreams_.

*--kubelet-dir* _DIR_
	The folder that has the kubelet's _device-plugins_ and _pod-resources_. The
	default is _/var/lib/kubelet_.

*--socket* _PATH_
	allotd's socket. The default is *ALLOT_SOCKET*, or else the system's.

# SEE ALSO

*allot*(1), *allot.yaml*(5), *allotd*(8), and _kubernetes.md_ in allot's
documentation.
