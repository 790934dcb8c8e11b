/* One index shared by threads and by forked processes, and stopping a search. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#define PATH "concurrency.index"

static batch people, probes;
static irisdex_results *expected;

static void *search_every_way(void *index) {
    irisdex_options options = IRISDEX_OPTIONS_INIT;
    options.threads = 2;
    for (options.method = IRISDEX_EXACT; options.method <= IRISDEX_CASCADE; options.method++) {
        irisdex_results *results = search(index, &probes, &options);
        CHECK(same_results(results, expected));
        irisdex_results_free(results);
    }
    return NULL;
}

static void *switch_kernels(void *unused) {
    for (int round = 0; round < 1000; round++)
        for (size_t kernel = 0; next_kernel(&kernel);) continue;
    return unused;
}

/* The first searches race to train the threshold and to check the file's blocks. */
static void threads_share_a_fresh_index(void) {
    for (int round = 0; round < 4; round++) {
        irisdex_index *index;
        OK(round % 2 ? irisdex_index_map(PATH, &index) : irisdex_index_load(PATH, &index));
        pthread_t threads[4];
        for (size_t i = 0; i < LENGTH(threads); i++)
            CHECK(pthread_create(&threads[i], NULL, i ? search_every_way : switch_kernels, index) ==
                  0);
        for (size_t i = 0; i < LENGTH(threads); i++) CHECK(pthread_join(threads[i], NULL) == 0);
        irisdex_index_free(index);
    }
}

static void each_thread_has_its_own_last_error(void) {
    irisdex_index *index;
    FAILS(IRISDEX_IO, irisdex_index_map("no-such-file", &index));
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, switch_kernels, NULL) == 0 &&
          pthread_join(thread, NULL) == 0);
    CHECK(strstr(irisdex_last_error(), "no-such-file"));
}

/* As NIST's IREX does: map, fork, and search in each child. */
static void forked_children_search_a_mapped_index(void) {
    irisdex_index *index;
    OK(irisdex_index_map(PATH, &index));
    for (int round = 0; round < 2; round++) {
        pid_t child = fork();
        CHECK(child >= 0);
        search_every_way(index); /* so the second child's parent has used threads */
        if (child == 0) _exit(0);
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    irisdex_index_free(index);
}

static int stop(void *caller, uint64_t done, uint64_t total) {
    CHECK(pthread_equal(pthread_self(), *(pthread_t *)caller) && done <= total);
    return 1;
}

/* Each call would take seconds on any CPU, so the callback is sure to be asked. */
static void the_progress_callback_cancels(void) {
    irisdex_index *index;
    OK(irisdex_index_load(PATH, &index));
    pthread_t caller = pthread_self();
    irisdex_options options = IRISDEX_OPTIONS_INIT;
    options.method = IRISDEX_EXACT;
    options.max_shift = 256;
    options.progress = stop;
    options.context = &caller;
    size_t count = people.templates.count;
    irisdex_comparison *out = allocate(count * count, sizeof *out);
    irisdex_results *results;
    for (options.threads = 1; options.threads <= 2; options.threads++) {
        FAILS(IRISDEX_CANCELLED,
              irisdex_index_search(index, &people.templates, &options, &results));
        FAILS(IRISDEX_CANCELLED, irisdex_index_duplicates(index, 0, count, &options, &results));
        FAILS(IRISDEX_CANCELLED,
              irisdex_compare(&people.templates, &people.templates, &options, out));
    }
    search_every_way(index);
    free(out);
    irisdex_index_free(index);
}

int main(void) {
    people = eyes(20, 512, 2100, true);
    probes = eyes(20, 512, 4, true);
    for (size_t i = 0; i < 3; i++) recapture(&probes, i, &people, 1000 * i, 4, 10);
    irisdex_index *index = index_of(&people);
    OK(irisdex_index_save(index, PATH));
    expected = search(index, &probes, NULL);
    irisdex_index_free(index);

    RUN(threads_share_a_fresh_index);
    RUN(each_thread_has_its_own_last_error);
    RUN(forked_children_search_a_mapped_index);
    RUN(the_progress_callback_cancels);

    irisdex_results_free(expected);
    free_batch(&people);
    free_batch(&probes);
    return remove(PATH);
}
