// Inlined and template code. The time goes to shapes::mix, inlined twice over into shapes::run.
#include "spin.h"

#include <string>
#include <vector>

namespace shapes
{
static inline __attribute__((always_inline)) unsigned long mix(unsigned long x)
{
	for (int i = 0; i < 1000; i++)
		x = x * 31 / (x | 3) + x / 7 + 5;
	return x;
}

template <typename T> inline __attribute__((always_inline)) T twice(T x)
{
	x = mix(x);
	return mix(x + 1);
}

APART unsigned long run(const std::vector<std::string> &names)
{
	return twice<unsigned long>(names.size());
}
} // namespace shapes

int main(int argc, char **argv)
{
	std::vector<std::string> names(argv, argv + argc);
	volatile unsigned long sink = 0;

	while (thread_seconds() < 0.3)
		for (int i = 0; i < 100; i++)
			sink = sink + shapes::run(names);
}
