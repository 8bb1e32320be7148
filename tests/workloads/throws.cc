// Throws exceptions through frames that have something to destroy.
#include <ctime>

static volatile int destroyed;

struct guard {
	~guard()
	{
		destroyed = destroyed + 1;
	}
};

static void thrower(int depth)
{
	guard held;

	if (!depth)
		throw depth;
	thrower(depth - 1);
}

static void catcher()
{
	try {
		thrower(3);
	} catch (int) {
		destroyed = 0;
	}
}

int main()
{
	while (std::clock() < CLOCKS_PER_SEC / 2)
		for (int i = 0; i < 100; i++)
			catcher();
}
