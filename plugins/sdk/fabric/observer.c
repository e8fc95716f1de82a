/* Dispatches activities to the observers that subscribe to them. */
#include <desim/observer.h>

static uint32_t get_subscribed_kinds(const ds_observer *observer)
{
    if (!observer->calls->wants || !observer->calls->observe) {
        return 0;
    }
    return observer->calls->wants(observer->state);
}

uint32_t ds_observers_want(const ds_observers *observers)
{
    uint32_t kinds = 0;

    for (size_t i = 0; i < observers->count; i++) {
        kinds |= get_subscribed_kinds(&observers->items[i]);
    }
    return kinds;
}

void ds_publish(const ds_observers *observers, const ds_activity *activity)
{
    for (size_t i = 0; i < observers->count; i++) {
        const ds_observer *observer = &observers->items[i];

        if (get_subscribed_kinds(observer) & activity->kind) {
            observer->calls->observe(observer->ctx, observer->state, activity);
        }
    }
}
