/* Comparison of the keys that users write, and suggestions for typos. */
#include "value_internal.h"

#include <desim/field.h>
#include <string.h>

enum { MAX_WORD_LENGTH = 64 };

static int fold_case(char character)
{
    if (g_ascii_isupper(character)) { /* Only for speed: g_ascii_tolower() is not inlined. */
        return character - 'A' + 'a';
    }
    return character == '-' ? '_' : character;
}

bool is_same_key(const char *a, const char *b)
{
    while (*a && fold_case(*a) == fold_case(*b)) {
        a++;
        b++;
    }
    return *a == *b;
}

/* Skips the separators at `position`, unless they lie between digits or are a leading sign. */
static const char *skip_separators(const char *key, const char *position)
{
    const char *end = position;

    while (*end == ' ' || *end == '-' || *end == '_') {
        end++;
    }
    if (end == position || !g_ascii_isdigit(*end)) {
        return end;
    }
    bool is_in_number = position == key ? end[-1] == '-' : g_ascii_isdigit(position[-1]);
    return is_in_number ? end - 1 : end;
}

bool ds_keys_match(const char *a, const char *b)
{
    if (g_ascii_islower(*a) && g_ascii_islower(*b) && *a != *b) { /* Only for speed. */
        return false;
    }
    for (const char *left = a, *right = b;; left++, right++) {
        if (*left != *right) {
            left = skip_separators(a, left);
            right = skip_separators(b, right);
        }
        if (fold_case(*left) != fold_case(*right)) {
            return false;
        }
        if (*left == '\0') {
            return true;
        }
    }
}

static ds_value *find_first_match(const ds_value *map, const char *key,
                                  bool (*is_match)(const char *, const char *))
{
    for (size_t i = 0; ds_key(map, i); i++) {
        if (is_match(ds_key(map, i), key)) {
            return ds_item(map, i);
        }
    }
    return nullptr;
}

ds_value *find_same_key(const ds_value *map, const char *key)
{
    return find_first_match(map, key, is_same_key);
}

ds_value *ds_find_entry(const ds_value *map, const char *key)
{
    ds_value *entry = find_same_key(map, key);

    return entry ? entry : find_first_match(map, key, ds_keys_match);
}

/* The restricted Damerau-Levenshtein distance of two words shorter than MAX_WORD_LENGTH. */
static size_t compute_edit_distance(const char *a, const char *b)
{
    size_t a_length = strlen(a);
    size_t b_length = strlen(b);
    size_t cost[MAX_WORD_LENGTH][MAX_WORD_LENGTH];

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;

            if (i && j) {
                best = cost[i - 1][j - 1] + (fold_case(a[i - 1]) != fold_case(b[j - 1]));
                best = ds_min(best, ds_min(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                best = ds_min(best, cost[i - 2][j - 2] + 1);
            }
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

const char *ds_suggest(const char *word, const char *const *names, size_t count)
{
    const char *best = nullptr;
    size_t limit = ds_min(strlen(word) / 3 + 2, strlen(word));

    for (size_t i = 0; i < count && strlen(word) < MAX_WORD_LENGTH; i++) {
        if (strlen(names[i]) >= MAX_WORD_LENGTH) {
            continue;
        }
        size_t distance = compute_edit_distance(word, names[i]);
        if (strlen(word) > 2 && g_str_has_prefix(names[i], word)) {
            distance = ds_min(distance, 2);
        }
        if (distance < limit) {
            best = names[i];
            limit = distance;
        }
    }
    return best;
}

ds_hint ds_did_you_mean(const char *word, const char *const *names, size_t count)
{
    const char *suggestion = ds_suggest(word, names, count);
    ds_hint hint = {""};

    if (suggestion) {
        g_snprintf(hint.text, sizeof hint.text, "; did you mean %s?", suggestion);
    }
    return hint;
}

const char *get_article(const char *noun)
{
    return *noun && strchr("aeiou", *noun) ? "an" : "a";
}
