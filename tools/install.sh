#!/usr/bin/env bash
# Install barelens and its development tools into the folder $1.
# CosmoSIS and MPI come prebuilt from conda-forge if a conda client is on PATH. Otherwise, or with
# BARELENS_INSTALL=pip, CosmoSIS is compiled by pip.
set -euo pipefail
venv=$1

conda_client() {
    [ "${BARELENS_INSTALL:-}" != pip ] && { type -P micromamba || type -P mamba || type -P conda; }
}

can_compile() {
    type -P gfortran >/dev/null && type -P g++ >/dev/null &&
        echo 'end' | gfortran -x f95 -o /dev/null - -llapack 2>/dev/null
}

install_compilers() {
    local packages=(gfortran liblapack-dev) sudo=()
    type -P g++ >/dev/null || packages+=(g++)
    [ "$(id -u)" = 0 ] || sudo=(sudo -n)
    if type -P apt-get >/dev/null && "${sudo[@]}" apt-get update &&
        "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y "${packages[@]}"; then
        return
    fi
    cat >&2 <<EOF
CosmoSIS needs Fortran and C++ compilers and LAPACK. On Debian or Ubuntu:
    sudo apt-get install ${packages[*]}
Or put micromamba, mamba or conda on PATH, which needs no compiler. Then run make again.
EOF
    exit 1
}

if [ ! -x "$venv/bin/pip" ]; then
    rm -rf "$venv"
    if client=$(conda_client); then
        "$client" create --yes --quiet --prefix "$PWD/$venv" --override-channels \
            --channel conda-forge python=3.12 pip 'cosmosis>=3.25' mpi4py mpich
    else
        python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "barelens needs Python 3.11")'
        python3 -m venv "$venv"
    fi
fi

if [ ! -d "$venv/conda-meta" ]; then
    can_compile || install_compilers
    "$venv/bin/python" -m pip install --quiet mpich
fi
"$venv/bin/python" -m pip install --quiet --editable '.[dev]'
# pip compiles every package but an editable one, and Python may be set not to.
"$venv/bin/python" -m compileall -q src
