public class OptionsUnclosed {
  public static void main(String[] args) throws Exception {
    Requests.serve(false);
  }
}
