/* The native half of Known.java. It declares the little that it needs of JNI, which never changes.
 */
enum { GET_STATIC_METHOD_ID = 113, CALL_STATIC_VOID_METHOD = 141 };

typedef void *find_method(void *env, void *class, const char *name, const char *signature);
typedef void call_method(void *env, void *class, void *method, ...);

void Java_Known_throughC(void ***env, void *class);

void Java_Known_throughC(void ***env, void *class)
{
	void *method =
		((find_method *)(*env)[GET_STATIC_METHOD_ID])(env, class, "calledByC", "()V");

	((call_method *)(*env)[CALL_STATIC_VOID_METHOD])(env, class, method);
	__asm__ volatile("" ::: "memory"); /* This prevents a tail call. */
}
