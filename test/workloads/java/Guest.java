/** Runs in a JVM that another language has started, through host_jvm.c. */
public class Guest {
    static long sink;

    static native void enterHost();

    static void callBack(int unused) {
        enterHost();
    }

    static void churn() {
        for (int i = 0; i < 1000000; i++)
            sink = sink * 31 + i;
    }

    static void descend(int depth) {
        if (depth > 0)
            descend(depth - 1);
        for (int i = 0; depth == 0 && i < 100; i++)
            churn();
    }

    static void nap() throws InterruptedException {
        Thread.sleep(20);
    }

    static void work(int rounds) throws InterruptedException {
        for (int i = 0; i < rounds; i++)
            churn();
        for (int i = 0; i < 10; i++)
            nap();
    }
}
