/* Parses MSCCL XML with Expat. All data is in attributes. */
#include "read.h"

#ifndef HAVE_EXPAT

bool parse_msccl_xml(struct program *program, const char *, size_t)
{
    return REPORT_MALFORMED(
        program->import,
        "reading MSCCL XML needs the Expat library, and desim was built without it");
}

#else

#include <expat.h>

static const unsigned step_type_actions[] = {
    [SEND] = READS_SRC | SENDS,
    [RECEIVE] = RECEIVES | WRITES_DST,
    [RECEIVE_COPY_SEND] = RECEIVES | WRITES_DST | SENDS,
    [RECEIVE_REDUCE_COPY] = RECEIVES | READS_SRC | WRITES_DST,
    [RECEIVE_REDUCE_SEND] = RECEIVES | READS_SRC | SENDS,
    [RECEIVE_REDUCE_COPY_SEND] = RECEIVES | READS_SRC | WRITES_DST | SENDS,
    [COPY] = READS_SRC | WRITES_DST,
    [REDUCE] = READS_SRC | READS_DST | WRITES_DST,
    [NO_OPERATION] = 0,
};

struct parser {
    struct program *program;
    struct import *import;
    XML_Parser expat;
    const char **attributes; /* of the current element: name, value, name, value... */
    uint32_t depth, line;
    struct step step_template; /* the members that come from the enclosing <gpu> and <tb> */
};

/* ---- Attributes. After an error, which sets import->has_failed, the result is 0. ---- */

static const char *find_attribute(const struct parser *parser, const char *name)
{
    for (const char **attribute = parser->attributes; *attribute; attribute += 2) {
        /* Only for speed: the first character rules out most names without a call. */
        if (attribute[0][0] == name[0] && strcmp(attribute[0], name) == 0) {
            return attribute[1];
        }
    }
    return nullptr;
}

/* Returns an integer in [min, limit); -1 becomes DS_NONE. */
static uint32_t parse_integer(const struct parser *parser, const char *name, int min,
                              uint32_t limit)
{
    const char *text = find_attribute(parser, name);
    gint64 value = 0;

    if (!text) {
        REPORT_MALFORMED(parser->import, "the attribute %s is missing", name);
    } else if (!g_ascii_string_to_signed(text, 10, min, (gint64)limit - 1, &value, nullptr)) {
        REPORT_MALFORMED(parser->import, "%s is '%.40s', but must be an integer from %d to %u",
                         name, text, min, limit - 1);
    }
    return (uint32_t)value;
}

static uint32_t parse_optional_integer(const struct parser *parser, const char *name, int min,
                                       uint32_t limit, uint32_t default_value)
{
    return find_attribute(parser, name) ? parse_integer(parser, name, min, limit) : default_value;
}

/* Returns the index of the attribute's value in `choices`. */
static uint32_t parse_choice(const struct parser *parser, const char *name,
                             const char *const *choices)
{
    const char *text = find_attribute(parser, name);

    if (!text) {
        REPORT_MALFORMED(parser->import, "the attribute %s is missing", name);
        return 0;
    }
    for (uint32_t i = 0; choices[i]; i++) {
        if (g_ascii_strcasecmp(text, choices[i]) == 0) {
            return i;
        }
    }
    g_autofree char *choice_list = g_strjoinv(", ", (char **)choices);
    REPORT_MALFORMED(parser->import, "%s is '%.40s', but must be one of %s", name, text,
                     choice_list);
    return 0;
}

/* ---- Elements ---- */

static void parse_algo(struct parser *parser)
{
    struct program *program = parser->program;
    struct import *import = parser->import;
    const char *protocol = find_attribute(parser, "proto");
    uint32_t op = parse_choice(parser, find_attribute(parser, "desim_coll") ? "desim_coll" : "coll",
                               collective_names);

    program->op = op > DS_REDUCE ? DS_REDUCESCATTER : (ds_op)op;
    program->gpu_count = parse_integer(parser, "ngpus", 2, 1U << 16);
    program->chunk_count = parse_integer(parser, "nchunksperloop", 1, DS_NONE);
    program->is_in_place = parse_optional_integer(parser, "inplace", 0, 2, 0) == 1;
    if (!consume_entries(import, (double)program->gpu_count * program->chunk_count,
                         "ngpus times nchunksperloop")) {
        return;
    }
    program->root = parse_optional_integer(parser, "root", 0, program->gpu_count, DS_NONE);
    program->gpus = DS_NEW(import->ctx, struct gpu, program->gpu_count);
    if (protocol && g_str_has_prefix(protocol, "LL")) {
        import->ll_protocol = ds_printf(import->ctx, "%.8s", protocol);
    }
}

static void parse_gpu(struct parser *parser)
{
    const struct program *program = parser->program;
    uint32_t id = parse_integer(parser, "id", 0, program->gpu_count);
    uint32_t relay_limit = program->op == DS_ALLREDUCE ? 2 : 1;
    struct gpu *gpu = &program->gpus[id];

    parser->step_template.gpu = id;
    gpu->is_relay = parse_optional_integer(parser, "desim_relay", 0, relay_limit, 0) == 1;
    if (gpu->is_defined) {
        REPORT_MALFORMED(parser->import, "gpu %u is defined twice", id);
    }
    gpu->is_defined = true;
    gpu->chunk_counts[INPUT_BUFFER] =
        parse_integer(parser, "i_chunks", 0, program->chunk_count + 1);
    gpu->chunk_counts[OUTPUT_BUFFER] =
        parse_integer(parser, "o_chunks", 0, program->chunk_count + 1);
    gpu->chunk_counts[SCRATCH_BUFFER] = parse_integer(parser, "s_chunks", 0, DS_NONE);
    consume_entries(parser->import, gpu->chunk_counts[SCRATCH_BUFFER], "s_chunks");
}

static void parse_thread_block(struct parser *parser)
{
    struct step *step = &parser->step_template;

    step->block_id = parse_integer(parser, "id", 0, DS_NONE);
    step->send_peer = parse_integer(parser, "send", -1, parser->program->gpu_count);
    step->receive_peer = parse_integer(parser, "recv", -1, parser->program->gpu_count);
    step->channel = parse_integer(parser, "chan", 0, DS_NONE);
    if (step->send_peer == step->gpu || step->receive_peer == step->gpu) {
        REPORT_MALFORMED(parser->import, "gpu %u is its own peer", step->gpu);
    }
}

/* Attributes that the step's type does not use may hold anything, and are not parsed. */
static void parse_step(struct parser *parser)
{
    struct step step = parser->step_template;
    enum step_type type = parse_choice(parser, "type", step_type_names);

    step.line = parser->line;
    step.actions = step_type_actions[type];
    step.step_id = parse_integer(parser, "s", 0, DS_NONE);
    step.dependency_block_id = parse_optional_integer(parser, "depid", -1, DS_NONE, DS_NONE);
    if (step.dependency_block_id != DS_NONE) {
        step.dependency_step_id = parse_integer(parser, "deps", 0, DS_NONE);
    }
    step.has_dependents = parse_optional_integer(parser, "hasdep", 0, 2, 0) == 1;
    if (type != NO_OPERATION) {
        step.chunk_count = parse_integer(parser, "cnt", 1, DS_NONE);
    }
    if (step.actions & READS_SRC) {
        step.src.buffer = parse_choice(parser, "srcbuf", buffer_letters);
        step.src.offset = parse_integer(parser, "srcoff", 0, DS_NONE);
    }
    if (step.actions & WRITES_DST) {
        step.dst.buffer = parse_choice(parser, "dstbuf", buffer_letters);
        step.dst.offset = parse_integer(parser, "dstoff", 0, DS_NONE);
    }
    if ((step.actions & SENDS && step.send_peer == DS_NONE) ||
        (step.actions & RECEIVES && step.receive_peer == DS_NONE)) {
        REPORT_MALFORMED(parser->import, "a step of type %s needs a peer that its tb lacks",
                         step_type_names[type]);
    }
    *DS_PUSH(parser->import->ctx, &parser->program->steps) = step;
    consume_entries(parser->import, step.chunk_count, "cnt");
}

/* ---- Expat's callbacks ---- */

static void update_location(struct parser *parser)
{
    parser->line = (uint32_t)XML_GetCurrentLineNumber(parser->expat);
    SET_LOCATION(parser->import, ":%u", parser->line);
}

static void handle_start_tag(void *user, const char *name, const char **attributes)
{
    static const struct {
        const char *name;
        void (*parse)(struct parser *parser);
    } elements_by_depth[] = {
        {"algo", parse_algo}, {"gpu", parse_gpu}, {"tb", parse_thread_block}, {"step", parse_step}};
    struct parser *parser = user;
    uint32_t depth = parser->depth++;

    parser->attributes = attributes;
    update_location(parser);
    if (depth < G_N_ELEMENTS(elements_by_depth) &&
        strcmp(name, elements_by_depth[depth].name) == 0) {
        elements_by_depth[depth].parse(parser);
    } else {
        REPORT_MALFORMED(parser->import, "<%.40s> does not fit MSCCL's algo > gpu > tb > step",
                         name);
    }
    if (parser->import->has_failed) {
        XML_StopParser(parser->expat, XML_FALSE);
    }
}

static void handle_end_tag(void *user, const char *)
{
    ((struct parser *)user)->depth--;
}

/* Entity expansion could make a small file exhaust the memory. */
static void reject_doctype(void *user, const char *, const char *, const char *, int)
{
    struct parser *parser = user;

    update_location(parser);
    REPORT_MALFORMED(parser->import, "MSCCL XML must not have a DOCTYPE");
    XML_StopParser(parser->expat, XML_FALSE);
}

bool parse_msccl_xml(struct program *program, const char *text, size_t size)
{
    struct parser parser = {
        .program = program, .import = program->import, .expat = XML_ParserCreate("UTF-8")};

    XML_SetUserData(parser.expat, &parser);
    XML_SetElementHandler(parser.expat, handle_start_tag, handle_end_tag);
    XML_SetStartDoctypeDeclHandler(parser.expat, reject_doctype);
    if (XML_Parse(parser.expat, text, (int)size, XML_TRUE) != XML_STATUS_OK) {
        update_location(&parser);
        REPORT_MALFORMED(parser.import, "bad XML: %s%s",
                         XML_ErrorString(XML_GetErrorCode(parser.expat)),
                         parser.depth > 0 ? "; is the file truncated?" : "");
    }
    XML_ParserFree(parser.expat);
    return !parser.import->has_failed;
}

#endif
