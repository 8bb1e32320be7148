# shellcheck shell=sh
# Functions that download the packages of any Debian release, without installing them.

# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' | grep -v security | head -1)

# apt_of RELEASE TOOL ARGUMENT...
apt_of() {
	place=$PWD/$1 tool=$2
	shift 2
	"$tool" -qq -oDir::Etc::SourceList="$place/sources.list" -oDir::Etc::SourceParts="$place/none" \
		-oDir::State::Lists="$place/lists" -oDir::State::status=/dev/null -oDir::Cache="$place" \
		-oAPT::Sandbox::User="$(id -un)" "$@"
}

# apt_update RELEASE: makes a directory of that name with the release's lists of packages.
apt_update() {
	mkdir -p "$1/lists/partial" "$1/archives/partial" "$1/none"
	echo "deb $mirror $1 main" >"$1/sources.list"
	apt_of "$1" apt-get update
}
