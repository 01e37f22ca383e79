package shop;

import io.reactivex.rxjava3.core.Observable;
import io.reactivex.rxjava3.disposables.CompositeDisposable;
import io.reactivex.rxjava3.disposables.Disposable;

/** Adds each RxJava subscription to a composite that is never cleared. */
final class RxSubscriptions extends Program {
    private final CompositeDisposable subscriptions = new CompositeDisposable();

    @Override
    void request(int number) {
        StringBuilder view = new StringBuilder(2000);
        Disposable subscription = Observable.just(number).subscribe(view::append);
        subscriptions.add(subscription);
        if (!LEAKS) {
            subscriptions.remove(subscription);
        }
    }
}
