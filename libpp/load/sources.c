#include "libpp/load/sources.h"

#include "libctl/control.h"
#include "libutil/file.h"

#include <errno.h>
#include <fnmatch.h>

#define FLUSH_TIMEOUT_MS 3000

/* Returns whether one of the term's values is the set's name, or a glob that matches it. */
static bool names_set(const struct op_term *term, const char *set)
{
	OP_EACH (value, term->values)
		if (!strcmp(*value, set) || !fnmatch(*value, set, 0))
			return true;
	return false;
}

/* It is normal to find no daemon, or a read-only directory, so neither gets a warning. */
static void flush_daemon(struct op_source *source, const struct op_notes *notes)
{
	struct op_error *err =
		op_control_ask(source->session.dir, OP_REQUEST_FLUSH, FLUSH_TIMEOUT_MS, NULL);

	if (err && err->errnum != ESRCH && err->errnum != EROFS)
		op_note(notes, "warning: the latest samples may be missing: %s", err->message);
	if (!err) {
		op_session_reopen(&source->session);
		source->search.images_dir = source->session.images;
	}
	op_error_free(err);
}

/*
 * Fills in `source->sets`. A set that is named exactly but is missing is an error, unless several
 * archives are read.
 */
static struct op_error *choose_sets(struct op_source *source, const struct op_query *query)
{
	const struct op_term *wanted = &query->select.spec.terms[OP_TAG_SESSION],
			     *unwanted = &query->select.spec.terms[OP_TAG_SESSION_EXCLUDE];
	OP_AUTO_LIST struct op_list all = { 0 };

	if (!source->archive && !query->select.windows.session_uuid && !query->select.is_flushed &&
	    (!wanted->text || names_set(wanted, OP_CURRENT)))
		flush_daemon(source, query->notes);
	op_session_list_sets(&source->session, &all);
	OP_EACH (set, all)
		if ((wanted->text ? names_set(wanted, *set)
				  : unwanted->text || query->select.takes_all_sets ||
					    !strcmp(*set, OP_CURRENT)) &&
		    !names_set(unwanted, *set))
			op_list_add(&source->sets, *set);
	/* An archive of one saved session needs no term to find it. */
	if (source->archive && !wanted->text && !unwanted->text && !source->sets.len)
		OP_EACH (set, all)
			op_list_add(&source->sets, *set);
	OP_EACH (name, wanted->values) {
		if (query->select.spec.terms[OP_TAG_ARCHIVE].values.len > 1 ||
		    !strcmp(*name, OP_CURRENT) || strpbrk(*name, "*?[") || op_list_has(&all, *name))
			continue;
		OP_AUTO_FREE char *names = op_list_join(&all, ", ");

		return op_remedy(op_fail("no sample files found: there is no session '%s' in %s",
					 *name, source->session.path),
				 all.len ? "it holds: %s"
					 : "it holds none; opctl --save=NAME saves one%s",
				 names);
	}
	return NULL;
}

struct op_error *op_sources_hint_at_history(const struct op_profile *profile, struct op_error *err)
{
	return op_hint_at_history(profile->query->origin.session_dir, err);
}

struct op_error *op_sources_hint_at_previous(const struct op_profile *profile, struct op_error *err)
{
	const struct op_term *terms = profile->query->select.spec.terms;
	const struct op_source *source = profile->sources.at[0];
	OP_AUTO_LIST struct op_list all = { 0 };

	if (terms[OP_TAG_SESSION].text || terms[OP_TAG_SESSION_EXCLUDE].text ||
	    op_list_has(&source->sets, OP_PREVIOUS))
		return err;
	op_session_list_sets(&source->session, &all);
	if (!op_list_has(&all, OP_PREVIOUS))
		return err;
	return op_add_to_remedy(err, "for the recording before this one, add session:" OP_PREVIOUS);
}

static struct op_error *add_source(struct op_profile *profile, const char *session_dir,
				   const char *archive)
{
	const struct op_query *query = profile->query;
	struct op_source *source = OP_NEW(struct op_source);

	*source = (struct op_source){ .session = OP_SESSION_CLOSED, .archive = op_strdup(archive) };
	OP_PUSH(profile->sources, source);

	struct op_error *err = op_session_open(&source->session, session_dir);

	if (err && err->errnum == ENOENT)
		err = op_wrap(err, "no sample files found");
	if (err && archive)
		return op_remedy(err, err->errnum == EACCES
					      ? "an archive is private to its owner; unpack it "
						"yourself, or use sudo"
					      : "give the directory that oparchive made, unpacked");
	OP_TRY(op_sources_hint_at_history(profile, err));
	profile->coverage.is_history |= op_is_history_dir(session_dir);
	source->search = (struct op_search){ .images_dir = source->session.images,
					     .image_path = &query->naming.image_path,
					     .root = archive ? source->archive : query->naming.root,
					     .root_is_archive = archive,
					     .notes = query->notes };
	return choose_sets(source, query);
}

struct op_error *op_sources_open(struct op_profile *profile)
{
	const struct op_term *archives = &profile->query->select.spec.terms[OP_TAG_ARCHIVE];

	OP_EACH (archive, archives->values) {
		OP_AUTO_FREE char *session_dir = op_format("%s/" OP_ARCHIVED_SESSION, *archive);

		OP_TRY(add_source(profile, session_dir, *archive));
	}
	return archives->text ? NULL
			      : add_source(profile, profile->query->origin.session_dir, NULL);
}

struct op_error *op_source_outline(const struct op_source *source, const char *set,
				   struct op_outlines *outlines)
{
	OP_AUTO_CLOSE int dir = op_open_dir(source->session.samples, set);

	if (dir < 0 && errno == ENOENT) /* The set has just been reset. */
		return NULL;
	return op_wrap(op_outlines_read(dir, outlines), "%s/samples/%s", source->session.path, set);
}

struct op_error *op_sources_outline(const struct op_profile *profile, struct op_outlines *outlines)
{
	OP_EACH (source, profile->sources)
		OP_EACH (set, (*source)->sets)
			OP_TRY(op_source_outline(*source, *set, outlines));
	return NULL;
}

struct op_error *op_sources_explain_empty(const struct op_profile *profile)
{
	const struct op_session *session = &profile->sources.at[0]->session;
	OP_AUTO_LIST struct op_list all = { 0 };

	if (profile->damage.len)
		return op_remedy(op_fail("no sample files found: %s", profile->damage.at[0]),
				 "restore it from a backup, or record again");
	if (profile->events.len && profile->events.at->info.kind == OP_EVENT_TRACE)
		return op_remedy(op_fail("no sample files found: %s holds a trace", session->path),
				 "read it with optrace --report -d %s", session->path);
	if (op_session_is_archive_top(session))
		return op_remedy(op_fail("no sample files found: %s is an archive", session->path),
				 "give it as the term 'archive:%s'", session->path);
	op_session_list_sets(session, &all);
	OP_AUTO_FREE char *names = op_list_join(&all, ", ");
	struct op_error *err =
		op_fail("no sample files found: the session in %s has no samples", session->path);

	if (all.len > op_list_has(&all, OP_CURRENT))
		return op_remedy(err, "choose another with session:NAME; it holds: %s", names);
	return op_sources_hint_at_history(
		profile,
		op_remedy(err,
			  "record with opctl --start or operf while the program runs (a running "
			  "operf stores its samples every 10 s), or give another --session-dir"));
}
