// See known.py.
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.function.LongSupplier;

public class Known {
    static long sum;
    static byte[] garbage;

    static long leaf(long total) {
        for (long i = 0; i < 300000; i++) total += i * i ^ total; // in leaf
        return total;
    }

    static class Shop {
        long order(String[] items) {
            return leaf(sum); // in order
        }
    }

    static long deep(int levels) { return levels == 0 ? leaf(sum) : deep(levels - 1) + 1; }
    static long apply(LongSupplier supplier) { return supplier.getAsLong(); }
    static native void throughC();
    static void calledByC() { sum += leaf(sum); }

    static void chains() {
        sum += new Shop().order(null) + deep(100) + apply(() -> leaf(sum));
        throughC();
        garbage = new byte[100000];
    }

    static void call0(Runnable made) { made.run(); }
    static void call1(Runnable made) { made.run(); }
    static void call2(Runnable made) { made.run(); }

    // Each copy of Made0000 gets another number in its names, and a loader of its own.
    static void churn() throws Exception {
        String bytes;
        try (InputStream in = Known.class.getResourceAsStream("Known$made0000.class")) {
            bytes = new String(in.readAllBytes(), StandardCharsets.ISO_8859_1).replace("Known.java", "made0000.j");
        }
        for (int number = 1000; number < 1030; number++) {
            byte[] copy = bytes.replace("made0000", "made" + number).getBytes(StandardCharsets.ISO_8859_1);
            Class<?> made = new ClassLoader() {
                Class<?> define() { return defineClass(null, copy, 0, copy.length); }
            }.define();
            Runnable task = (Runnable) made.getConstructor().newInstance();
            if (number % 3 == 0) call0(task);
            else if (number % 3 == 1) call1(task);
            else call2(task);
        }
        System.gc();
    }

    public static class made0000 implements Runnable {
        public long total;
        public void run() { for (long i = 0; i < 2000000; i++) total += i * i ^ total; }
    }

    public static void main(String[] arguments) throws Exception {
        System.loadLibrary("known");
        System.out.println("ready");
        for (long end = System.nanoTime() + (long) (1e9 * Double.parseDouble(arguments[1])); System.nanoTime() < end;)
            if (arguments[0].equals("churn")) churn();
            else chains();
    }
}
