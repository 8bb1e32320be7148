/* Preloaded, it gives the recorder a made-up kernel release. */
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *names)
{
	int result = (int)syscall(SYS_uname, names);

	memcpy(names->release, "6.1.0", sizeof "6.1.0");
	return result;
}
