/* A workload to profile: fast Fourier transforms, for two seconds or for as many as are given. */
#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define POINTS 65536

static __attribute__((noinline)) void make_signal(double complex *signal, unsigned tone)
{
	for (unsigned i = 0; i < POINTS; i++)
		signal[i] = sin(2 * M_PI * tone * i / POINTS);
}

static __attribute__((noinline)) void reverse_bits(double complex *signal)
{
	for (unsigned i = 1, j = 0; i < POINTS; i++) {
		unsigned bit = POINTS / 2;

		for (; j & bit; bit /= 2)
			j ^= bit;
		j |= bit;
		if (i < j) {
			double complex swapped = signal[i];

			signal[i] = signal[j];
			signal[j] = swapped;
		}
	}
}

static __attribute__((noinline)) void butterflies(double complex *signal,
						  const double complex *roots)
{
	for (size_t half = 1; half < POINTS; half *= 2) {
		size_t stride = POINTS / (2 * half);

		for (size_t start = 0; start < POINTS; start += 2 * half) {
			for (size_t i = 0; i < half; i++) {
				double complex turned =
					signal[start + half + i] * roots[i * stride];

				signal[start + half + i] = signal[start + i] - turned;
				signal[start + i] += turned;
			}
		}
	}
}

int main(int argc, char **argv)
{
	static double complex signal[POINTS], roots[POINTS / 2];
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 2;
	unsigned rounds = 0;

	for (unsigned i = 0; i < POINTS / 2; i++)
		roots[i] = cexp(-2 * M_PI * I * i / POINTS);
	do {
		unsigned tone = 1 + rounds++ % 1000;

		make_signal(signal, tone);
		reverse_bits(signal);
		butterflies(signal, roots);
		if (fabs(cabs(signal[tone]) - POINTS / 2.0) > 1e-3) {
			fprintf(stderr, "fft: tone %u is not where it should be\n", tone);
			return EXIT_FAILURE;
		}
	} while ((double)clock() / CLOCKS_PER_SEC < seconds);
	printf("fft: %u transforms of %d points\n", rounds, POINTS);
	return EXIT_SUCCESS;
}
