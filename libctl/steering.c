#include "libctl/steering.h"

#include "libutil/text.h"

#include <errno.h>
#include <sys/random.h>

#define VARIABLE "OPSCOPE_CONTROL"
#define TIMEOUT_MS 10000

struct serving {
	struct op_steering *steering;
	const struct op_steered *steered;
};

struct op_error *op_steering_open(struct op_steering *steering)
{
	uint8_t random[24];
	char name[17];

	if (getrandom(random, sizeof random, 0) != sizeof random)
		return op_fail_errno("cannot make a secret");
	op_hex(name, random, 8);
	op_hex(steering->secret, random + 8, 16);
	OP_TRY(op_control_listen_at(&steering->server, name));
	OP_AUTO_FREE char *value = op_format("%s:%s", name, steering->secret);

	setenv(VARIABLE, value, 1);
	return NULL;
}

static struct op_error *answer(void *context, const char *request, bool privileged, char **reply)
{
	const struct serving *serving = context;
	const struct op_steered *steered = serving->steered;

	(void)privileged, (void)reply;
	if (!op_starts_with(request, serving->steering->secret))
		return op_fail("the request is not from the command");
	request += strlen(serving->steering->secret);
	if (op_starts_with(request, OP_REQUEST_MARK " "))
		return steered->mark(steered->context, request + strlen(OP_REQUEST_MARK " "));
	if (strcmp(request, OP_REQUEST_PAUSE) != 0 && strcmp(request, OP_REQUEST_RESUME) != 0)
		return op_fail("the tool does not know that request");
	serving->steering->has_resumed |= !strcmp(request, OP_REQUEST_RESUME);
	steered->hold(steered->context, !strcmp(request, OP_REQUEST_PAUSE));
	return NULL;
}

bool op_steering_serve(struct op_steering *steering, int stop_fd, int timeout_ms,
		       const struct op_steered *steered)
{
	return op_control_serve(&steering->server, stop_fd, timeout_ms, answer,
				&(struct serving){ steering, steered });
}

struct op_error *op_steering_ask(const char *request)
{
	OP_AUTO_FREE char *name = op_strdup(secure_getenv(VARIABLE));
	char *secret = name ? strchr(name, ':') : NULL;

	if (!secret)
		return NULL;
	*secret++ = '\0';
	OP_AUTO_FREE char *packet = op_format("%s%s", secret, request);
	struct op_error *err = op_control_ask_at(name, packet, TIMEOUT_MS);

	if (!err || err->errnum != ESRCH)
		return err;
	op_error_free(err);
	return NULL;
}
