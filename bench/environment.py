"""The environment of every client: a researcher's login over ssh, 40 variables and about 2.3 kB.

allot and Slurm store a job's environment, so an empty one would flatter them. LD_LIBRARY_PATH is left out,
since it would add the same failed look-ups to every process and so pull all ratios towards one.
"""

_HOME = "/home/researcher"
_CONDA = f"{_HOME}/miniforge3"
_CUDA = "/usr/local/cuda-12.4"
_COLOURED_SUFFIXES = """
    tar tgz zip gz xz zst bz2 deb rpm jar rar 7z jpg jpeg gif bmp tif tiff png svg webp mov mpg mkv webm
    mp4 avi flac mp3 ogg wav opus bak old orig part swp tmp arj lha lz4 lzma txz cpio cab wim pbm pgm
    ppm tga xbm xpm pcx m2v m4v vob wmv asf flv xcf ogv aac au m4a mid midi mka mpc oga spx xspf war ear
    sar alz ace zoo rz tbz tbz2 tz lrz lzo dz swm dwm esd avif mjpg mng ogm qt nuv rm rmvb
""".split()

LOGIN_ENVIRONMENT = {
    "CONDA_DEFAULT_ENV": "training",
    "CONDA_EXE": f"{_CONDA}/bin/conda",
    "CONDA_PREFIX": f"{_CONDA}/envs/training",
    "CONDA_PROMPT_MODIFIER": "(training) ",
    "CONDA_PYTHON_EXE": f"{_CONDA}/bin/python",
    "CONDA_SHLVL": "2",
    "CPATH": f"{_CUDA}/include",
    "CUDA_HOME": _CUDA,
    "EDITOR": "vim",
    "HF_HOME": "/data/cache/huggingface",
    "HISTSIZE": "10000",
    "HOME": _HOME,
    "LANG": "C.UTF-8",
    "LESSCLOSE": "/usr/bin/lesspipe %s %s",
    "LESSOPEN": "| /usr/bin/lesspipe %s",
    "LOGNAME": "researcher",
    "LS_COLORS": ":".join(f"*.{suffix}=01;35" for suffix in _COLOURED_SUFFIXES),
    "MOTD_SHOWN": "pam",
    "NCCL_DEBUG": "WARN",
    "OLDPWD": _HOME,
    "OMP_NUM_THREADS": "8",
    "PAGER": "less",
    "PATH": f"/usr/bin:/bin:/usr/sbin:/sbin:{_CONDA}/envs/training/bin:{_CONDA}/condabin:{_CUDA}/bin",
    "PYTHONPATH": f"{_HOME}/project/src",
    "PYTHONUNBUFFERED": "1",
    "SHELL": "/bin/bash",
    "SHLVL": "2",
    "SSH_CLIENT": "192.0.2.17 51234 22",
    "SSH_CONNECTION": "192.0.2.17 51234 192.0.2.4 22",
    "SSH_TTY": "/dev/pts/3",
    "TERM": "tmux-256color",
    "TMUX": "/tmp/tmux-1000/default,4242,0",
    "TMUX_PANE": "%5",
    "TORCH_HOME": "/data/cache/torch",
    "USER": "researcher",
    "WANDB_PROJECT": "training",
    "XDG_DATA_DIRS": "/usr/local/share:/usr/share",
    "XDG_SESSION_CLASS": "user",
    "XDG_SESSION_ID": "117",
    "XDG_SESSION_TYPE": "tty",
}
