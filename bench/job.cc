// The benchmark's C++ job: a file that takes some seconds to compile.
#include <algorithm>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <random>
#include <regex>
#include <sstream>
#include <unordered_map>

template <typename Key> std::string digest(const std::string &text, Key seed)
{
	std::map<Key, std::vector<std::string>> groups;
	std::unordered_map<std::string, Key> last;
	std::regex word("\\w+");
	std::mt19937 random(1);
	std::ostringstream out;

	for (std::sregex_iterator at(text.begin(), text.end(), word), end; at != end; ++at)
		groups[last[at->str()] += seed].push_back(at->str());
	for (auto &group : groups) {
		std::shuffle(group.second.begin(), group.second.end(), random);
		std::stable_sort(group.second.begin(), group.second.end());
		out << group.first << std::async([&] { return group.second.front(); }).get();
	}
	return out.str();
}

int main(int, char **argv)
{
	std::cout << digest(argv[0], 1) << digest(argv[0], 1.5) << digest(argv[0], 1L);
}
