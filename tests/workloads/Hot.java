public class Hot {
    static long hot(long x) {
        for (int i = 0; i < 100000; i++) x = x * 31 / (i | 1) + i;
        return x;
    }

    public static void main(String[] arguments) {
        long sum = 0, end = System.nanoTime() + 1500000000L;
        while (System.nanoTime() < end) sum = hot(sum);
        System.out.println(sum);
    }
}
