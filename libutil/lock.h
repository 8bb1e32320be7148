/* Holds a mutex to the end of a scope. */
#pragma once

#include "libutil/base.h"

#include <pthread.h>

static inline void op_unlock_at(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Takes a pointer to the mutex, and evaluates it twice. */
#define OP_LOCK(mutex)                                                                             \
	OP_AUTO(op_unlock_at)                                                                      \
	__attribute__((unused)) pthread_mutex_t *locked_ = (pthread_mutex_lock(mutex), mutex)
