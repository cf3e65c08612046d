#include "config/pools.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/trim.h"

#define POOLS_MAX 8
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-_"

static const struct device_pool *find_rival(const struct buffer *pools, const char *word)
{
    VECTOR_FOREACH(const struct device_pool, pool, pools) {
        if (pool->takes_all && strcasecmp(word, "all") == 0)
            return pool;
        STRINGS_FOREACH(other, &pool->devices)
            if (strcasecmp(other, word) == 0)
                return pool;
    }
    return NULL;
}

static int add_devices(struct document *document, const yaml_node_t *node, const struct buffer *others,
                       const char *list, struct device_pool *pool)
{
    auto_free char *copy = must(strdup(list));

    for (char *rest = copy; rest;) {
        const char *word = trim(strsep(&rest, ","), " ");
        const struct device_pool *rival = find_rival(others, word);

        if (rival)
            return document_reject(document, node, "'%s' is already in pool %s", word, rival->name);
        if (strcasecmp(word, "all") == 0)
            pool->takes_all = true;
        else if (*word)
            strings_add(&pool->devices, word);
    }
    return 0;
}

static int read_pool(struct document *document, const char *key, const yaml_node_t *key_node,
                     const yaml_node_t *value, void *pools)
{
    auto_buffer struct buffer lists = {0};
    struct device_pool pool = {0};

    if (!*key || strlen(key) >= POOL_NAME_MAX || key[strspn(key, NAME_LETTERS)])
        return document_reject(document, key_node, "a pool's name is up to %d letters, digits, '-' and '_'",
                               POOL_NAME_MAX - 1);
    if (((struct buffer *)pools)->size == POOLS_MAX * sizeof pool)
        return document_reject(document, key_node, "more pools than the limit of %d", POOLS_MAX);

    snprintf(pool.name, sizeof pool.name, "%s", key);
    int r = document_texts(document, value, key, &lists);
    STRINGS_FOREACH(list, &lists)
        if (r == 0)
            r = add_devices(document, value, pools, list, &pool);
    if (r == 0 && strings_count(&pool.devices) > DEVICES_MAX)
        r = document_reject(document, value, "more devices than the limit of %d", DEVICES_MAX);
    buffer_append(pools, &pool, sizeof pool);
    return r;
}

int read_pools(struct document *document, const yaml_node_t *node, struct buffer *pools)
{
    return document_visit_mapping(document, node, "pools", read_pool, pools);
}

void pools_clear(struct buffer *pools)
{
    VECTOR_FOREACH(struct device_pool, pool, pools)
        buffer_clear(&pool->devices);
    buffer_clear(pools);
}

const struct device_pool *pools_find(const struct buffer *pools, const char *name)
{
    VECTOR_FOREACH(const struct device_pool, pool, pools)
        if (strcmp(pool->name, name) == 0)
            return pool;
    return NULL;
}

bool pool_word_names(const char *word, const struct device *device)
{
    return strcasecmp(word, device->id) == 0 || strcasecmp(word, device->name) == 0;
}

const struct device_pool *pools_holding(const struct buffer *pools, const struct device *device)
{
    const struct device_pool *of_the_rest = NULL;

    VECTOR_FOREACH(const struct device_pool, pool, pools) {
        STRINGS_FOREACH(word, &pool->devices)
            if (pool_word_names(word, device))
                return pool;
        if (pool->takes_all)
            of_the_rest = pool;
    }
    return of_the_rest;
}
