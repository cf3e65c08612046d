# 'make rpm' passes the version from meson.build, and builds from the last commit.

# Linking allot and its shim statically saves a fifth of a short job's time, and needs a static jansson, which
# Fedora and RHEL do not package.
%bcond_with static

Name:           allot
Version:        %{allot_version}
Release:        1%{?dist}
Summary:        Shares a machine's GPUs, FPGAs and other devices between jobs
License:        Apache-2.0
Source0:        allot-%{version}.tar.gz

BuildRequires:  gcc >= 16
BuildRequires:  meson >= 0.61
BuildRequires:  protobuf-c-compiler
BuildRequires:  scdoc
BuildRequires:  libcsv-devel
BuildRequires:  uthash-devel
BuildRequires:  pkgconfig(expat)
BuildRequires:  pkgconfig(hwloc)
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libcrypto)
BuildRequires:  pkgconfig(libmicrohttpd)
BuildRequires:  pkgconfig(libnghttp2)
BuildRequires:  pkgconfig(libprotobuf-c)
BuildRequires:  protobuf-c-compiler
BuildRequires:  pkgconfig(libnghttp2)
BuildRequires:  pkgconfig(libprotobuf-c)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(ncursesw)
BuildRequires:  pkgconfig(smartcols)
BuildRequires:  pkgconfig(sqlite3)
BuildRequires:  pkgconfig(yaml-0.1)
%if %{with static}
BuildRequires:  glibc-static
%endif
Requires:       systemd
Requires:       dbus

# The plugins are not libraries to link to.
%global __provides_exclude_from ^/usr/libexec/allot/.*$

%description
A job waits its turn, gets devices that the kernel denies to every other job,
and runs as it would have in its submitter's shell. Restarting or upgrading
the daemon loses no job.

This package has the daemon, the commands, the device plugins, and liballot
with its headers.

%prep
%autosetup

%build
meson setup build --prefix=/usr --libdir=%{_lib} -Dstatic_programs=%{?with_static:true}%{!?with_static:false}
meson compile -C build

%install
meson install -C build --no-rebuild --destdir %{buildroot}
packaging/add-package-files %{buildroot}
cp CHANGELOG.md README.md %{buildroot}/usr/share/doc/allot

# Not the distribution's macros, which would leave the daemon off, and close its socket during an upgrade.
%post
[ "$1" -gt 1 ] || systemctl --quiet enable allotd.service || :
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
if [ "$1" -eq 1 ]; then
    systemctl start allotd.service
else
    /usr/libexec/allot/before-restart 'systemctl restart allotd' || exit
    systemctl try-restart allotd.service allot-web.service allot-kubernetes.service
fi

%preun
[ "$1" -eq 0 ] || exit 0
/usr/libexec/allot/before-removal || exit
cd /usr/lib/systemd/system && systemctl --quiet --no-reload disable allotd.* allot-*.service || :

%postun
[ ! -d /run/systemd/system ] || systemctl daemon-reload

%files
%license LICENSE
%dir /etc/allot
%config(noreplace) /etc/allot/config.yaml
/usr/bin/allot
/usr/sbin/allot-kubernetes
/usr/sbin/allot*
/usr/libexec/allot
/usr/%{_lib}/liballot.so*
/usr/%{_lib}/pkgconfig/allot.pc
/usr/lib/systemd/system/allot*
/usr/include/allot
/usr/share/allot
/usr/share/bash-completion/completions/allot
/usr/share/fish/vendor_completions.d/allot.fish
/usr/share/zsh/site-functions/_allot
%doc /usr/share/doc/allot
/usr/share/man/man?/allot*
