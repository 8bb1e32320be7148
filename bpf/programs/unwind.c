/* The BPF unwinder, for processes that run no interpreter. */
#include "bpf/programs/sample.h"
