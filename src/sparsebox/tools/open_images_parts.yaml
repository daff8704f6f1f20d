# The 47 pairs of the paper's Table 1, by Open Images MID. Each group's first subject is the paper's. The others are
# its subclasses in the Challenge hierarchy, listed because a released box carries only its most specific class.
- subjects:
    /m/01g317: Person
    /m/04yx4: Man
    /m/03bt1vf: Woman
    /m/01bl7v: Boy
    /m/05r655: Girl
  parts:
    /m/0dzf4: Human arm
    /m/039xj_: Human ear
    /m/0k0pj: Human nose
    /m/0283dt1: Human mouth
    /m/03q69: Human hair
    /m/014sv8: Human eye
    /m/015h_t: Human beard
    /m/0dzct: Human face
    /m/04hgtk: Human head
    /m/031n1: Human foot
    /m/035r7c: Human leg
    /m/0k65p: Human hand
    /m/0174n1: Glove
    /m/02dl1y: Hat
    /m/01d40f: Dress
    /m/02fq_6: Fedora
    /m/09j5n: Footwear
    /m/03nfch: Sandal
    /m/01b638: Boot
    /m/0h8mhzd: Sports uniform
    /m/01xygc: Coat
    /m/01nq26: Sock
    /m/0jyfg: Glasses
    /m/0176mf: Belt
    /m/0zvk5: Helmet
    /m/0fly7: Jeans
    /m/06k2mb: High heels
    /m/02h19r: Scarf
    /m/01gkx_: Swimwear
    /m/01r546: Earrings
    /m/03p3bw: Bicycle helmet
    /m/01bfm9: Shorts
    /m/03grzl: Baseball glove
    /m/01cmb2: Miniskirt
    /m/025rp__: Cowboy hat
    /m/02_n6y: Goggles
    /m/032b3c: Jacket
    /m/01n4qj: Shirt
    /m/02wbtzl: Sun hat
    /m/01xyhv: Suit
    /m/07mhn: Trousers
    /m/01gmv2: Brassiere
    /m/01rkbr: Tie
- subjects:
    /m/0k4j: Car
    /m/01lcw4: Limousine
    /m/0h2r6: Van
  parts:
    /m/01jfm_: Vehicle registration plate
    /m/083wq: Wheel
    /m/0h9mv: Tire
- subjects:
    /m/02dgv: Door
  parts:
    /m/03c7gz: Door handle
