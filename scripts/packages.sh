# shellcheck shell=bash
# Sourced by the other scripts: moves to the repository's root, and defines how to get what they need.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs those of the named Debian packages that are missing. Naming JDK 17 also points JAVA_HOME at it.
require() {
    local package missing=() as_root=()
    for package in build-essential "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    if ((${#missing[@]})); then
        ((EUID == 0)) || as_root=(sudo)
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
    fi
    if [[ " $* " == *" openjdk-17-jdk-headless "* ]]; then
        use_jdk "/usr/lib/jvm/java-17-openjdk-$(dpkg --print-architecture)"
    fi
}

use_jdk() {
    export JAVA_HOME=$1 PATH=$1/bin:$PATH
}

# Prints the feature release of the JDK in a folder, such as 17.
jdk_release() {
    sed -nE 's/^JAVA_VERSION="([0-9]+).*/\1/p' "$1/release" 2>/dev/null || true
}

# Uses the JDK of JAVA_HOME or of the javac on PATH if rjava runs on it, and otherwise installs JDK 17.
require_any_jdk() {
    local javac
    javac=$(realpath "$(command -v "${JAVA_HOME:+$JAVA_HOME/bin/}javac")" 2>/dev/null) || true
    if [[ $(jdk_release "${javac%/bin/javac}") =~ ^(17|21|25)$ ]]; then
        require
        use_jdk "${javac%/bin/javac}"
    else
        require openjdk-17-jdk-headless
    fi
}

# Prints the home of JDK 8, 11, 21 or 25: RJVM_JDK8 or the like, else the one in use, else conda-forge's if micromamba is there to fetch it.
other_jdk() {
    local given=RJVM_JDK$1 folder=$PWD/target/jdks/$1
    local home=$folder/lib/jvm
    (($1 > 8)) || home=$folder
    if [[ -n ${!given:-} ]]; then
        echo "${!given}"
    elif [[ $(jdk_release "$JAVA_HOME") == "$1" ]]; then
        echo "$JAVA_HOME"
    elif [[ -x $home/bin/java ]] || micromamba create -y -q -p "$folder" -c conda-forge "openjdk=$1" >&2; then
        echo "$home"
    fi
}
